// The first screen: whether the data is fresh, which alerts are open, and how the KPIs have moved.

import { within } from "../address.js";
import { useQuery } from "../api.js";
import { Chart, points } from "../chart.js";
import { counted, number, percent, titleOf } from "../format.js";
import { NEARLY_ALL, troubles } from "../health.js";
import { Card, download, remark, table } from "../parts.js";
import { duration, grain } from "../time.js";
import { html } from "../vendor/preact.js";
import { alertColumns, severity } from "./alerts.js";
import { SiteMap } from "./map.js";

/** @typedef {import("../api.js").Context} Context */
/** @typedef {import("../api.js").Row} Row */

const SHOWN_ALERTS = 6;
/** A change below this share of last week's value is noise, and gets no colour. */
const NOTABLE = 0.01;

/** @param {{context: Context}} props */
export function Network({ context }) {
  return html`<h1>Is anything wrong?</h1>
    <div class="pair"><${Freshness} context=${context} /><${OpenAlerts} context=${context} /></div>
    <${Kpis} context=${context} />
    ${context.site.has_coordinates && html`<${SiteMap} context=${context} />`}`;
}

/** @param {{context: Context}} props */
function Freshness({ context }) {
  const { site, clock, scope, scopeName } = context;
  const { newest_data, quarantine } = site.status;
  const draw = (/** @type {Row[]} */ hours) => {
    const last = hours.at(-1);
    const coverage = hours.reduce((sum, hour) => sum + hour.coverage, 0) / Math.round((Date.parse(scope.to) - Date.parse(scope.from)) / 3_600_000);
    const setAside = quarantine.reduce((/** @type {number} */ sum, /** @type {Row} */ { count }) => sum + count, 0);
    const isSound = troubles(site, clock).length === 0 && last && last.received >= NEARLY_ALL * last.expected && coverage >= NEARLY_ALL;
    return html`<p class="verdict ${isSound ? "good" : "bad"}">${isSound ? "Fresh and complete" : "Needs a look"}</p>
      <dl>
        <dt>Newest file</dt><dd>${newest_data ? `${clock.show(newest_data / 1000)}, ${duration((site.now - newest_data) / 1000)} ago` : "none"}</dd>
        <dt>Reports that came</dt><dd><a href=${within({ view: "data" })}>${percent(coverage)}</a></dd>
        <dt>In the last hour</dt><dd>${last ? `${number(last.received)} of ${counted(last.expected, "station")}, ${percent(last.coverage)} of their reports` : "no data"}</dd>
        <dt>In quarantine</dt><dd><a href=${within({ view: "quarantine" })}>${number(setAside)}</a></dd>
      </dl>`;
  };
  return html`<${Card} title="Data" about=${scopeName} answers=${[useQuery(context, "completeness", scope)]} draw=${draw} />`;
}

/** @param {{context: Context}} props */
function OpenAlerts({ context }) {
  const { scope, scopeName } = context;
  const answers = [useQuery(context, "alert_counts", scope), useQuery(context, "alerts", { ...scope, state: "open", sort: "severity", limit: SHOWN_ALERTS })];
  const draw = (/** @type {Row[]} */ counts, /** @type {Row[]} */ open) => {
    const total = (/** @type {Row[]} */ rows, /** @type {string} */ state) => rows.reduce((sum, row) => sum + row[state], 0);
    const severities = [...Map.groupBy(counts.filter((row) => row.open > 0), (row) => row.severity)];
    const chips = severities.map(([name, rows]) => html`<a href=${within({ view: "alerts", severity: name, state: "open" })}>${severity(name, total(rows, "open"))}</a>`);
    return html`<p class="verdict">${chips.length > 0 ? chips : "No alert is open"}</p>
      ${open.length > 0 && table(alertColumns(context).slice(0, 4), open)}
      ${remark(html`<a href=${within({ view: "alerts" })}>All alerts: ${number(total(counts, "open"))} open, ${number(total(counts, "ended"))} ended</a>`)}`;
  };
  return html`<${Card} title="Open alerts" about=${scopeName} answers=${answers} draw=${draw} />`;
}

/**
 * A KPI's value, and its change against last week.
 * @param {import("../api.js").Kpi} kpi
 * @param {Row | undefined} row
 */
export function headline({ name, unit, better }, row) {
  const [value, before, change] = ["", "_before", "_change"].map((ending) => row?.[name + ending]);
  const isNotable = better && change && Math.abs(change) >= NOTABLE * Math.min(Math.abs(before), unit === "%" && before > 90 ? 10 : Infinity);
  const grade = isNotable ? (change > 0 === (better === "high") ? "good" : "bad") : undefined;
  const against = change == null ? "nothing to compare with last week" : change === 0 ? "as last week" : `${change > 0 ? "▲" : "▼"} ${number(Math.abs(change))} on last week`;
  return html`<p class="headline"><b>${number(value)}</b> ${unit} <span class=${grade ?? "faint"}>${against}</span></p>`;
}

/**
 * @param {Row[]} rows
 * @param {string} name
 * @param {number} seconds
 * @returns {import("../chart.js").Line[]}
 */
export function againstLastWeek(rows, name, seconds, label = "Now") {
  return [
    { name: label, points: points(rows, seconds, (row) => row[name]) },
    { name: "Last week", role: "before", points: points(rows, seconds, (row) => row[`${name}_before`]) },
  ];
}

/** @param {{context: Context}} props */
function Kpis({ context }) {
  const { site, clock, scope, scopeName, params } = context;
  const [{ every, seconds }, query] = [grain(scope, params.every), site.kpis.length > 0 && { ...scope, compare: "7d" }];
  const answers = [useQuery(context, "kpi", query && { ...query, every: "all" }), useQuery(context, "kpi", query && { ...query, every })];
  const draw = (/** @type {Row[]} */ [whole], /** @type {Row[]} */ rows) => {
    if (!query) return remark("The spec has no KPIs for this lake. Give it packs, or add them to its kpis.csv.");
    const tile = (/** @type {import("../api.js").Kpi} */ kpi) => html`<figure key=${kpi.name}>
      <figcaption><a href=${within({ view: "kpi", kpi: kpi.name })} title=${kpi.description}>${titleOf(kpi)}</a></figcaption>
      ${headline(kpi, whole)}
      <${Chart} clock=${clock} range=${scope} label=${titleOf(kpi)} height=${110} lines=${againstLastWeek(rows, kpi.name, seconds)} />
    </figure>`;
    const without = site.kpis.filter(({ name }) => whole?.[name] == null && whole?.[`${name}_before`] == null);
    return html`<div class="tiles">${site.kpis.filter((kpi) => !without.includes(kpi)).map(tile)}</div>
      ${without.length > 0 && remark(`No data in this range: ${without.map(titleOf).join(", ")}.`)}
      ${download("kpi", { ...query, every }, `They rest on ${percent(whole?.coverage ?? 0)} of the expected reports.`)}`;
  };
  return html`<${Card} title="KPIs" about=${scopeName} answers=${answers} draw=${draw} />`;
}
