// The page's parts. Every string becomes a text node or an attribute, and never markup.

import { search } from "./api.js";

/** @typedef {import("./api.js").Row} Row */
/** @typedef {import("./api.js").Params} Params */
/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {{title: string, cell: (row: Row) => Child, kind?: "number" | "prose" | "hex"}} Column */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | undefined>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value !== undefined) element.setAttribute(name, value);
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @param {Params} params
 * @param {Child} text
 */
export function link(params, text) {
  return h("a", { href: search(params) }, text);
}

/** @param {Child[]} text */
export function remark(...text) {
  return h("p", { class: "faint" }, ...text);
}

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const fractions = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number | null} value */
export function number(value) {
  return value == null ? "–" : (Math.abs(value) < 1 ? fractions : numbers).format(value);
}

/**
 * A column that shows one value of its row as it is.
 * @param {string} title
 * @param {string} name
 * @param {Column["kind"]} [kind]
 * @returns {Column}
 */
export function column(title, name, kind) {
  return { title, kind, cell: (row) => (kind === "number" ? number(row[name]) : row[name]) };
}

/**
 * @param {Column[]} columns
 * @param {Row[]} rows
 */
export function table(columns, rows) {
  const head = h("tr", {}, ...columns.map(({ title, kind }) => h("th", { scope: "col", class: kind }, title)));
  const line = (/** @type {Row} */ row) => h("tr", {}, ...columns.map(({ cell, kind }) => h("td", { class: kind }, cell(row))));
  const whole = h("table", {}, h("thead", {}, head), h("tbody", {}, ...rows.map(line)));
  return h("div", { class: "scroll", tabindex: "0" }, whole);
}

/**
 * @param {string} query
 * @param {Params} params
 * @param {string} [note]
 */
export function download(query, params, note = "") {
  return remark(note, h("a", { href: `api/${query}${search({ ...params, format: "csv" })}`, download: "" }, "Download CSV"));
}

/**
 * A card that fills when its data arrives, so that a slow or failed query holds up no other.
 * @param {string} title
 * @param {() => Promise<Child[]>} fill
 */
export function card(title, fill) {
  const waiting = remark("Loading…");
  const section = h("section", { "aria-label": title, "aria-busy": "true" }, h("h2", {}, title), waiting);
  fill()
    .catch((/** @type {Error} */ error) => [h("p", { class: "bad", role: "alert" }, error.message)])
    .then((children) => {
      waiting.replaceWith(...children.flatMap((child) => (child ? [child] : [])));
      section.removeAttribute("aria-busy");
    });
  return section;
}

/**
 * Submitting it goes to the address of `params`, changed as its controls say.
 * @param {Record<string, string>} params
 * @param {HTMLElement[]} controls
 */
export function form(params, ...controls) {
  const element = h("form", {}, ...controls, h("button", {}, "Show"));
  const others = Object.entries(params).filter(([name]) => !element.querySelector(`[name="${CSS.escape(name)}"]`));
  element.prepend(...others.map(([name, value]) => h("input", { type: "hidden", name, value })));
  return element;
}

/** @param {Record<string, string>} params */
export function dates({ from, to }) {
  /** @type {(label: string, name: string, value: string) => HTMLElement} */
  const date = (label, name, value) => h("label", {}, label, h("input", { type: "date", name, value: value.slice(0, 10), required: "" }));
  return [date("From", "from", from), date("To", "to", to)];
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string[][]} choices each a value, and its text if that differs
 * @param {string | undefined} chosen
 */
export function select(label, name, choices, chosen) {
  const option = (/** @type {string[]} */ [value, text]) => h("option", { value, selected: value === chosen ? "" : undefined }, text ?? value);
  return h("label", {}, label, h("select", { name }, ...choices.map(option)));
}

/**
 * A command line, with each word safe to paste into a shell.
 * @param {string[]} words
 */
export function command(...words) {
  const quoted = (/** @type {string} */ word) => (/^[\w./:=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return h("pre", {}, words.map(quoted).join(" "));
}
