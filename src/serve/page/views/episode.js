// What an alert judged for one cell or group, against the band that it took for usual.

import { useQuery } from "../api.js";
import { Chart, points } from "../chart.js";
import { titleOf } from "../format.js";
import { Card, download } from "../parts.js";
import { HOUR } from "../time.js";
import { html } from "../vendor/preact.js";

/** @typedef {import("../api.js").Context} Context */
/** @typedef {import("../api.js").Row} Row */

const MOST_DAYS = 390;

/**
 * The scope's range, reaching back before the start of an episode that was followed.
 * @param {Context} context
 */
export function rangeSince({ scope, params }) {
  const first = Math.max(Date.parse(params.since) - 3 * HOUR, Date.parse(scope.to) - MOST_DAYS * 24 * HOUR);
  return { from: first < Date.parse(scope.from) ? new Date(first).toISOString() : scope.from, to: scope.to };
}

/** @param {{context: Context, episodes: Row[]}} props `episodes` are of one alert and one subject */
export function Usual({ context, episodes }) {
  const { site, clock } = context;
  const [range, [{ alert, station, object }]] = [rangeSince(context), episodes];
  const [query, seconds] = [{ ...range, alert, station, object }, site.alerts[alert]?.seconds ?? 3600];
  const kpi = site.kpis.find(({ name }) => name === site.alerts[alert]?.kpi);
  const label = kpi ? titleOf(kpi) : "Traffic in an hour";
  const draw = (/** @type {Row[]} */ rows) => {
    const line = (/** @type {string} */ name, /** @type {string} */ key) => ({ name, points: points(rows, seconds, (row) => row[key]) });
    const band = [{ ...line("Usual", "usual"), role: "usual" }, { ...line("Limit", "limit"), role: "limit" }];
    const lines = [line("Value", "value"), ...band.filter((own) => own.points.some(([, , value]) => value != null))];
    return html`<figure><figcaption>${label} <small>${kpi?.unit}</small></figcaption>
      <${Chart} clock=${clock} range=${range} label=${`${label} against its usual band`} height=${200} lines=${lines} episodes=${episodes} /></figure>
      ${download("usual", query, "A period beyond the limit is bad. The usual value and the limit are shown for the bad periods.")}`;
  };
  const about = [station, object].filter(Boolean).join(" / ");
  return html`<${Card} title=${`What ${alert} saw`} about=${about} answers=${[useQuery(context, "usual", query)]} draw=${draw} />`;
}
