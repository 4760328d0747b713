// The building blocks of the screens. Preact makes every string a text node or an attribute, never
// markup.

import { changed, go, search, within } from "./address.js";
import { number } from "./format.js";
import { html } from "./vendor/preact.js";

/** @typedef {import("./api.js").Row} Row */
/** @typedef {import("./api.js").Params} Params */
/** @typedef {import("./vendor/preact.js").View} View */
/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => View} cell
 * @property {string} [kind] `number`, `name` or `time`, and `extra` if a phone can do without it
 * @property {string} [sort] the address's `sort` that orders by it
 */

/**
 * A section that is drawn when its own answers arrive, so that a slow or failed query holds up no
 * other section.
 * @param {{title: string, about?: string, tools?: View, answers: import("./api.js").Answer[], draw: (...rows: Row[][]) => View}} props
 */
export function Card({ title, about, tools, answers, draw }) {
  const error = answers.find((answer) => answer.error)?.error;
  const rows = answers.flatMap((answer) => (answer.rows ? [answer.rows] : []));
  const isLoading = !error && rows.length < answers.length;
  return html`<section aria-label=${title} aria-busy=${isLoading ? "true" : undefined}>
    <div class="head"><h2>${title} <small>${about}</small></h2>${tools}</div>
    ${error ? problem(error) : isLoading ? remark("Loading…") : draw(...rows)}
  </section>`;
}

/**
 * A message, with what it has between backticks set as code.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/`([^`]*)`/).map((part, place) => (place % 2 ? html`<code>${part}</code>` : part));
}

/** @param {View} text */
export function remark(text) {
  return html`<p class="faint">${typeof text === "string" ? prose(text) : text}</p>`;
}

/**
 * @param {string} text
 * @param {View} [more]
 */
export function problem(text, more) {
  return html`<p class="problem" role="alert">${prose(text)} ${more}</p>`;
}

/**
 * A column that shows one value of its row as it is.
 * @param {string} title
 * @param {string} name
 * @param {string} [kind]
 * @returns {Column}
 */
export function column(title, name, kind) {
  return { title, kind, cell: (row) => (kind?.includes("number") ? number(row[name]) : row[name]) };
}

/**
 * @param {Column[]} columns
 * @param {Row[]} rows
 * @param {string} [sorted]
 */
export function table(columns, rows, sorted) {
  const heading = (/** @type {Column} */ { title, kind, sort }) => html`<th scope="col" class=${kind} aria-sort=${sort && sort === sorted ? "other" : undefined}>
    ${sort ? html`<a href=${changed({ sort, page: null })}>${title}</a>` : title}
  </th>`;
  const line = (/** @type {Row} */ row) => html`<tr>${columns.map(({ cell, kind }) => html`<td class=${kind}>${cell(row)}</td>`)}</tr>`;
  return html`<div class="scroll" tabindex="0"><table>
    <thead><tr>${columns.map(heading)}</tr></thead>
    <tbody>${rows.map(line)}</tbody>
  </table></div>`;
}

/**
 * @param {string} query
 * @param {Params} params
 * @param {View} [note]
 */
export function download(query, params, note) {
  return remark(html`${typeof note === "string" ? prose(note) : note} <a href="api/${query}${search({ ...params, format: "csv" })}" download="">Download CSV</a>`);
}

/**
 * A menu whose choice goes into the address at once.
 * @param {string} label
 * @param {string[][]} choices each a value, and its text if that differs
 * @param {string | undefined} chosen
 * @param {(value: string) => Params} changes
 */
export function select(label, choices, chosen, changes) {
  const all = chosen && !choices.some(([value]) => value === chosen) ? [...choices, [chosen]] : choices;
  const choose = (/** @type {{target: HTMLSelectElement}} */ { target }) => go(changed(changes(target.value)));
  return html`<label>${label}<select aria-label=${label} value=${chosen ?? ""} onChange=${choose}>
    ${all.map(([value, text]) => html`<option value=${value}>${text ?? value}</option>`)}
  </select></label>`;
}

/**
 * The screen of a row's site, or of its cell. A row with a `tag` is of one of the site's several
 * stations, and leads to that station alone.
 * @param {Row} row
 * @param {Params} [more]
 */
export function placeAddress(row, more) {
  return within({ view: "station", station: row.tag ? row.station : (row.site ?? row.station), cell: row.cell ?? row.object, ...more });
}

/** @param {Row} row */
export function placeName({ site, station, cell, object, tag }) {
  return [site ?? station, cell ?? object].filter((name) => name != null && name !== "").join(" / ") + (tag ? ` (${tag})` : "");
}

/**
 * @param {Row} row
 * @param {Params} [more]
 */
export function placeLink(row, more) {
  return html`<a href=${placeAddress(row, more)} title=${[row.station, row.object].join(" ").trim()}>${placeName(row)}</a>`;
}

/**
 * A command line, with each word safe to paste into a shell.
 * @param {string[]} words
 */
export function command(...words) {
  const quoted = (/** @type {string} */ word) => (/^[\w./:=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return html`<pre>${words.map(quoted).join(" ")}</pre>`;
}
