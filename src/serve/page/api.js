// The server's API. An answer is shown only while it still matches what the screen asks for.

import { search } from "./address.js";
import { useEffect, useRef, useState } from "./vendor/preact.js";

/** @typedef {Record<string, any>} Row */
/** @typedef {import("./address.js").Params} Params */
/** @typedef {{name: string, title: string | null, unit: string | null, better: string | null, description: string | null}} Kpi */
/**
 * @typedef {object} Site
 * @property {string} lake
 * @property {string} spec
 * @property {string} spec_hash
 * @property {string | null} spec_mistake
 * @property {string} timezone
 * @property {number} step
 * @property {number} now
 * @property {Row} status as `ranlake status --json` gives it
 * @property {number} newest_hour_due the share of that hour that should have come
 * @property {Kpi[]} kpis
 * @property {Record<string, string[]>} attributes
 * @property {boolean} has_coordinates
 * @property {string} by_cell
 * @property {Record<string, {kpi: string | null, by: string | null, limit: number | null, seconds: number | null, is_of_groups: boolean} | undefined>} alerts
 *   the spec's own: the KPI and the period that each judges, and whether its episodes name groups
 * @property {string[]} mendable the reasons for quarantine that `reprocess` may mend
 * @property {Record<string, string>} remedies
 */
/**
 * What every screen is drawn from.
 * @typedef {object} Context
 * @property {Site} site
 * @property {Record<string, string>} params the parameters of the page's address
 * @property {import("./time.js").Clock} clock
 * @property {{from: string, to: string} & Params} scope as the API takes it
 * @property {{from: string, to: string} | undefined} due the whole hours of the scope whose files should have come
 * @property {string | undefined} dueUntil if the scope follows the newest data, the end of all hours that are due
 * @property {string} scopeName
 * @property {string} version changes whenever an answer may have changed
 */
/** @typedef {{rows?: Row[], error?: string, isOld?: boolean}} Answer `rows` and `error` are both absent while it loads. */

const POLL_SECONDS = 5;
const STATUS_SECONDS = 10;
/** The server gives a query 30 s to start, and 30 s to run. */
const QUERY_SECONDS = 65;

/**
 * @param {string} address
 * @param {number} seconds
 * @param {AbortSignal} [unwanted]
 */
async function get(address, seconds, unwanted) {
  const overdue = AbortSignal.timeout(1000 * seconds);
  let response, body;
  try {
    response = await fetch(address, { signal: AbortSignal.any(unwanted ? [overdue, unwanted] : [overdue]) });
    body = await response.json();
  } catch {
    throw new Error(overdue.aborted ? `The server or its storage has not answered for ${seconds} s.` : "The server cannot be reached.");
  }
  if (!response.ok) throw new Error(body.error);
  return body;
}

/**
 * Runs a query, and runs it again when the lake changes. The last answer stays meanwhile, so that the
 * page does not jump. If newer data has moved the query's range, that answer `isOld`.
 * @param {{version: string}} context
 * @param {string} query
 * @param {Params | false} params `false` sends no request, and gives no rows
 * @returns {Answer}
 */
export function useQuery({ version }, query, params) {
  const address = params && `api/${query}${search(params)}`;
  const [answer, setAnswer] = useState(/** @type {Answer & {address?: string}} */ ({}));
  const screen = useRef(/** @type {string | null} */ (null));
  useEffect(() => {
    if (!address) return;
    const asking = new AbortController();
    get(address, QUERY_SECONDS, asking.signal)
      .then((rows) => ({ rows }), (error) => ({ error: error.message }))
      .then((given) => asking.signal.aborted || setAnswer({ ...given, address }));
    return () => asking.abort();
  }, [address, version]);
  if (!address) return { rows: [] };
  if (answer.address === address) screen.current = location.search;
  return answer.address === address ? answer : screen.current === location.search ? { ...answer, isOld: true } : {};
}

/** Polls the status. Gives the last one that came, and the error if polling has failed since. */
export function useSite() {
  const [state, setState] = useState(/** @type {{site?: Site, outage?: string, recoveries: number}} */ ({ recoveries: 0 }));
  useEffect(() => {
    const poll = async () => {
      try {
        const site = await get("api/status?brief", STATUS_SECONDS);
        setState(({ outage, recoveries }) => ({ site, recoveries: recoveries + (outage ? 1 : 0) }));
      } catch (error) {
        setState((last) => ({ ...last, outage: /** @type {Error} */ (error).message }));
      }
      setTimeout(poll, 1000 * POLL_SECONDS);
    };
    poll();
  }, []);
  return state;
}
