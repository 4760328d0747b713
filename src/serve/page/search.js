// Boxes that offer what matches while someone types.

import { go } from "./address.js";
import { useQuery } from "./api.js";
import { placeAddress, placeName, prose } from "./parts.js";
import { html, useEffect, useState } from "./vendor/preact.js";

/**
 * `text`, once typing has paused.
 * @param {string} text
 */
export function useSettled(text) {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), 200);
    return () => clearTimeout(timer);
  }, [text]);
  return settled;
}

/**
 * @typedef {object} Finder
 * @property {{version: string}} context
 * @property {string} label
 * @property {string} query a route of the API that takes the parameter `text`
 * @property {import("./api.js").Params} [params]
 * @property {(row: import("./api.js").Row) => {address: string, text: unknown}} offer
 * @property {(text: string) => string} [otherwise] where Enter leads if nothing matches
 * @property {string} none the message when nothing matches
 */

/** @param {Finder} props */
export function Finder({ context, label, query, params, offer, otherwise, none }) {
  const [[typed, setTyped], [isEntered, setEntered]] = [useState(""), useState(false)];
  const [text, settled] = [typed.trim(), useSettled(typed.trim())];
  const answer = useQuery(context, query, settled !== "" && { ...params, text: settled });
  const { rows, error } = settled === text && !answer.isOld ? answer : /** @type {import("./api.js").Answer} */ ({});
  const type = (/** @type {string} */ own) => [setTyped(own), setEntered(false)];
  // Enter takes the first match, and waits for the list if that has not come.
  useEffect(() => {
    const address = isEntered && text && rows && (rows.length > 0 ? offer(rows[0]).address : otherwise?.(text));
    if (!address) return;
    go(address);
    type("");
  }, [isEntered, rows]);
  const enter = (/** @type {Event} */ event) => [event.preventDefault(), setEntered(true)];
  const offers = rows?.map(offer).map((own) => html`<a href=${own.address}>${own.text}</a>`) ?? [];
  const lines = offers.length > 0 ? [...offers, rows?.[0].more && html`<small>There are more. Type more words to find them.</small>`] : [prose(error ?? (rows ? none : "Searching…"))];
  return html`<form role="search" onSubmit=${enter} onKeyDown=${(/** @type {KeyboardEvent} */ { key }) => key === "Escape" && type("")}>
    <input type="search" aria-label=${label} placeholder=${label} value=${typed} onInput=${(/** @type {{target: HTMLInputElement}} */ { target }) => type(target.value)} />
    ${text && html`<ul class="found" onClick=${() => type("")}>${lines.map((line) => line && html`<li>${line}</li>`)}</ul>`}
  </form>`;
}

/** @param {{context: {version: string}}} props */
export function Search({ context }) {
  /** @type {Finder["offer"]} */
  const offer = (row) => ({ address: placeAddress(row), text: html`${placeName(row)} <small>${row.station !== row.site && row.station}</small>` });
  const otherwise = (/** @type {string} */ station) => placeAddress({ station });
  return html`<${Finder} context=${context} label="Find a site or cell" query="search" offer=${offer} otherwise=${otherwise} none="No site or cell has that in its name." />`;
}
