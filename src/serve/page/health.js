// Warnings that the figures cannot be trusted. Every screen shows them, so that none looks healthy
// while data is missing.

import { counted, number, percent } from "./format.js";
import { prose } from "./parts.js";
import { HOUR, duration } from "./time.js";
import { html } from "./vendor/preact.js";

/** @typedef {import("./api.js").Site} Site */

/** Data older than this is stale. The Prometheus rules use the same limit. */
const STALE = 4 * HOUR;
export const NEARLY_ALL = 0.95;

/**
 * @param {Site} site
 * @param {import("./time.js").Clock} clock
 * @returns {string[]}
 */
export function troubles({ status, now, spec_mistake, newest_hour_due: due }, clock) {
  const { newest_data, newest_hour_coverage: coverage, completeness, last_run, inboxes, analysis_behind } = status;
  const [age, hour] = [(now - newest_data) / 1000, completeness.at(-1)];
  const down = inboxes.filter((/** @type {{error: string | null}} */ inbox) => inbox.error);
  return [
    newest_data && age > STALE && `The data is stale: the newest file started ${duration(age)} ago, at ${clock.show(newest_data / 1000)}.`,
    hour && coverage < NEARLY_ALL * due && `Only ${percent(coverage)} of the reports for the hour from ${clock.show(hour.ts / 1000)} have come.`,
    ...down.map((/** @type {Record<string, string>} */ { name, error }) => `The inbox ${name} is down: ${error}`),
    last_run?.outcome === "failed" && down.length === 0 && `The last run failed, at ${clock.show(last_run.ended / 1000)}.`,
    analysis_behind.hours > 0 && `Roll-ups, completeness or alerts are ${counted(analysis_behind.hours, "hour")} of data behind.`,
    ...Object.entries(analysis_behind.failures).map(([name, error]) => `${name} fails: ${error}`),
    spec_mistake && `The spec's last edit is not in use: ${spec_mistake}`,
  ].filter(Boolean);
}

/** @param {{texts: string[]}} props */
export function Troubles({ texts }) {
  return texts.length > 0 && html`<ul class="troubles" aria-label="Warnings">${texts.map((text) => html`<li>${prose(text)}</li>`)}</ul>`;
}

/**
 * A row of the route `completeness` for each hour of the scope that is due, oldest first. `share` is
 * how much of what is due has come, and `short` the number of stations that owe some of it.
 * @param {import("./api.js").Context} context
 * @param {import("./api.js").Row[]} rows
 * @returns {import("./api.js").Row[]}
 */
export function dueHours({ due, dueUntil }, rows) {
  const hours = new Map();
  // A feed that has stopped leaves no rows, and a range that follows the newest data ends with it.
  const last = Date.parse(due?.to ?? "");
  const end = dueUntil ? Math.min(Date.parse(dueUntil), last + 7 * 24 * HOUR) : last;
  for (let time = Date.parse(due?.from ?? ""); time < end; time += HOUR) hours.set(time, { time, share: 0, short: Infinity });
  for (const row of rows.filter((own) => own.due > 0)) {
    const [time, short] = [Date.parse(row.ts), row.missing + row.partial];
    hours.set(time, { ...row, time, short, share: short === 0 ? 1 : Math.min(row.coverage / row.due, 0.999) });
  }
  return [...hours.values()].sort((a, b) => a.time - b.time);
}

/**
 * What came in one of `dueHours`, in words.
 * @param {import("./api.js").Row} hour
 */
export function describeHour({ expected, missing, partial, short }) {
  if (expected === undefined) return "no data";
  const gaps = [missing > 0 && `${number(missing)} missing`, partial > 0 && `${number(partial)} in part`];
  return [`${number(expected - short)} of ${counted(expected, "station")} complete`, ...gaps].filter(Boolean).join(", ");
}
