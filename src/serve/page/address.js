// The page's state lives in its address, so that any screen can be shared and reloaded.

import { useEffect, useState } from "./vendor/preact.js";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Params */

/** The prefix of a parameter that filters by an attribute, as in `in.region=north`. */
export const IN = "in.";

/** @param {Params} params */
export function search(params) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

function read() {
  return Object.fromEntries(new URLSearchParams(location.search));
}

/** @param {Record<string, string>} params */
export function attributesOf(params) {
  return Object.fromEntries(Object.entries(params).filter(([name]) => name.startsWith(IN)));
}

/**
 * The address of another screen, in the same scope.
 * @param {Params} screen
 */
export function within(screen) {
  const params = read();
  return search({ time: params.time, from: params.from, to: params.to, ...attributesOf(params), ...screen });
}

/**
 * The address of this screen, with some changes.
 * @param {Params} changes
 */
export function changed(changes) {
  return search({ ...read(), ...changes });
}

/**
 * @param {string} address
 * @param {boolean} replaces whether the Back button should skip the current address
 */
export function go(address, replaces = false) {
  const screen = () => `${read().view} ${read().station}`;
  const before = screen();
  history[replaces ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new Event("popstate"));
  if (screen() !== before) scrollTo(0, 0);
}

/** @param {MouseEvent} event */
function followLink(event) {
  const address = /** @type {Element} */ (event.target).closest("a")?.getAttribute("href");
  if (!address?.startsWith("?") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(address);
}

/** @returns {Record<string, string>} */
export function useAddress() {
  const [params, setParams] = useState(read);
  useEffect(() => {
    addEventListener("popstate", () => setParams(read()));
    document.addEventListener("click", followLink);
  }, []);
  return params;
}
