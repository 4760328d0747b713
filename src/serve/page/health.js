// Warnings that the figures cannot be trusted. Every screen shows them, so that none looks healthy
// while data is missing.

import { counted, percent } from "./format.js";
import { HOUR, duration } from "./time.js";
import { html } from "./vendor/preact.js";

/** @typedef {import("./api.js").Site} Site */

/** Data older than this is stale. The Prometheus rules use the same limit. */
const STALE = 4 * HOUR;
/** Files may come this long after their period. */
const DELAY = HOUR / 2;
export const NEARLY_ALL = 0.95;

/**
 * @param {Site} site
 * @param {import("./time.js").Clock} clock
 * @returns {string[]}
 */
export function troubles({ status, now, spec_mistake }, clock) {
  const { newest_data, newest_hour_coverage: coverage, completeness, last_run, inboxes, analysis_behind } = status;
  const [age, hour] = [(now - newest_data) / 1000, completeness.at(-1)];
  const due = hour && Math.min(Math.floor((4 * ((now - hour.ts) / 1000 - DELAY)) / HOUR) / 4, 1);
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
  return texts.length > 0 && html`<ul class="troubles" aria-label="Warnings">${texts.map((text) => html`<li>${text}</li>`)}</ul>`;
}
