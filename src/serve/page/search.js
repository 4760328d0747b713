// Boxes that offer what matches while someone types.

import { go, within } from "./address.js";
import { useQuery } from "./api.js";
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
 * @property {(text: string) => string} [otherwise] where Enter leads if nothing is on offer yet
 * @property {string} none the message when nothing matches
 */

/** @param {Finder} props */
export function Finder({ context, label, query, params, offer, otherwise, none }) {
  const [typed, setTyped] = useState("");
  const [text, settled] = [typed.trim(), useSettled(typed.trim())];
  const { rows, error } = useQuery(context, query, settled !== "" && { ...params, text: settled });
  const offers = settled === text ? rows?.map(offer) : undefined;
  const takeFirst = (/** @type {Event} */ event) => {
    event.preventDefault();
    const address = text && (offers?.[0]?.address ?? otherwise?.(text));
    if (!address) return;
    go(address);
    setTyped("");
  };
  const lines = offers?.length ? offers.map((own) => html`<a href=${own.address}>${own.text}</a>`) : [error ?? (offers ? none : "Searching…")];
  return html`<form role="search" onSubmit=${takeFirst} onKeyDown=${(/** @type {KeyboardEvent} */ { key }) => key === "Escape" && setTyped("")}>
    <input type="search" aria-label=${label} placeholder=${label} value=${typed} onInput=${(/** @type {{target: HTMLInputElement}} */ { target }) => setTyped(target.value)} />
    ${text && html`<ul class="found" onClick=${() => setTyped("")}>${lines.map((line) => html`<li>${line}</li>`)}</ul>`}
  </form>`;
}

/** @param {{context: {version: string}}} props */
export function Search({ context }) {
  const address = (/** @type {string} */ station, /** @type {string | null} */ cell = null) => within({ view: "station", station, cell });
  /** @type {Finder["offer"]} */
  const offer = ({ site, cell, station }) => ({ address: address(site, cell), text: html`${site}${cell && ` / ${cell}`} <small>${station !== site && station}</small>` });
  return html`<${Finder} context=${context} label="Find a site or cell" query="search" offer=${offer} otherwise=${address} none="No site or cell has that in its name." />`;
}
