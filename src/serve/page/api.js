// The server's API, and the page's own addresses.

/** @typedef {Record<string, any>} Row */
/** @typedef {Record<string, string | number | null | undefined>} Params */
/**
 * @typedef {object} Site
 * @property {string} lake
 * @property {string} spec
 * @property {string} timezone
 * @property {number} step
 * @property {{spec: string, newest_data: number | null, items: number, quarantine: Row[], analysis_behind: {hours: number, failures: Record<string, string>}}} status
 * @property {{name: string, unit: string | null, better: string | null, description: string | null}[]} kpis
 * @property {Record<string, string[]>} attributes
 * @property {Record<string, {item: string, field: string}>} alert_counters
 * @property {Record<string, string>} remedies
 */
/**
 * What a view is drawn from. `params` are those of its address, with `from` and `to` filled in.
 * @typedef {{site: Site, params: Record<string, string>, clock: import("./time.js").Clock}} Context
 */

/** @param {Params} params */
export function search(params) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/**
 * @param {string} query
 * @param {Params} params
 * @returns {Promise<any>}
 */
export async function get(query, params = {}) {
  const response = await fetch(`api/${query}${search(params)}`);
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}
