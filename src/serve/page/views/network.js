// The first screen: whether the data is fresh, which cells need a person, and how the KPIs moved.

import { within } from "../address.js";
import { useQuery } from "../api.js";
import { Chart, points } from "../chart.js";
import { number, percent, titleOf } from "../format.js";
import { NEARLY_ALL, describeHour, dueHours, troubles } from "../health.js";
import { Card, download, placeLink, remark } from "../parts.js";
import { dueScope } from "../scope.js";
import { duration, grain } from "../time.js";
import { html } from "../vendor/preact.js";
import { Attention } from "./attention.js";
import { SiteMap } from "./map.js";

/** @typedef {import("../api.js").Context} Context */
/** @typedef {import("../api.js").Row} Row */

const NAMED_STATIONS = 5;
/** A change below this share of last week's value is noise, and gets no colour. */
const NOTABLE = 0.01;

/** @param {{context: Context}} props */
export function Network({ context }) {
  return html`<h1>Is anything wrong?</h1>
    <div class="pair"><${Freshness} context=${context} /><${Attention} context=${context} /></div>
    <${Kpis} context=${context} />
    ${context.site.has_coordinates && html`<${SiteMap} context=${context} />`}`;
}

/** @param {{context: Context}} props */
function Freshness({ context }) {
  const { site, clock, scope, scopeName } = context;
  const { newest_data, quarantine } = site.status;
  const answer = useQuery(context, "completeness", scope);
  const hours = dueHours(context, answer.rows ?? []);
  const [last, lastGap] = [hours.at(-1), hours.findLast((hour) => hour.short > 0 && hour.ts)];
  const gap = lastGap && { ...scope, from: lastGap.ts, to: lastGap.ts, partly: true, limit: NAMED_STATIONS };
  const draw = (/** @type {Row[]} */ _, /** @type {Row[]} */ stations) => {
    const coverage = hours.length > 0 ? hours.reduce((sum, hour) => sum + hour.share, 0) / hours.length : null;
    const setAside = quarantine.reduce((/** @type {number} */ sum, /** @type {Row} */ { count }) => sum + count, 0);
    const isSound = troubles(site, clock).length === 0 && last?.share >= NEARLY_ALL && Number(coverage) >= NEARLY_ALL;
    const [grade, verdict] = !last ? ["", "Nothing is due"] : !isSound ? ["bad", "Needs a look"] : coverage === 1 ? ["good", "Fresh and complete"] : ["", "Fresh, with gaps"];
    const names = (/** @type {Row} */ { short, time }) => html`<small>${stations.map((row, place) => [place > 0 && ", ", placeLink(row)])}
      ${short > stations.length && html` <a href=${within({ view: "data", hour: clock.hour(time) })}>and ${number(short - stations.length)} more</a>`}</small>`;
    const hour = (/** @type {Row} */ own) => html`<dt>Hour from ${clock.show(own.time).slice(5)}</dt><dd>${describeHour(own)}${own === lastGap && names(own)}</dd>`;
    return html`<p class="verdict ${grade}">${verdict}</p>
      <dl>
        <dt>Newest file</dt><dd>${newest_data ? `${clock.show(newest_data / 1000)}, ${duration((site.now - newest_data) / 1000)} ago` : "none"}</dd>
        <dt>Reports that came</dt><dd><a href=${within({ view: "data" })}>${coverage === null ? "none is due" : percent(coverage)}</a></dd>
        ${[...new Set([last, lastGap])].map((own) => own && hour(own))}
        <dt>In quarantine</dt><dd><a href=${within({ view: "quarantine" })}>${number(setAside)}</a></dd>
      </dl>`;
  };
  return html`<${Card} title="Data" about=${scopeName} answers=${[answer, useQuery(context, "missing", gap ?? false)]} draw=${draw} />`;
}

/**
 * A KPI's value, and its change against last week.
 * @param {import("../api.js").Kpi} kpi
 * @param {Row | undefined} row
 */
export function headline({ name, unit, better }, row) {
  const [value, before, change] = ["", "_before", "_change"].map((ending) => row?.[name + ending]);
  // A sum over fewer reports is smaller, whatever the network did.
  const isFair = Math.abs(row?.coverage - row?.coverage_before) <= 1 - NEARLY_ALL;
  const isNotable = isFair && better && change && Math.abs(change) >= NOTABLE * Math.min(Math.abs(before), unit === "%" && before > 90 ? 10 : Infinity);
  const grade = isNotable ? (change > 0 === (better === "high") ? "good" : "bad") : undefined;
  const against = change == null ? "nothing to compare with last week" : change === 0 ? "as last week" : `${change > 0 ? "▲" : "▼"} ${number(Math.abs(change))} on last week`;
  const caution = change != null && !isFair && `, on ${percent(row?.coverage)} of the reports against ${percent(row?.coverage_before)}`;
  return html`<p class="headline"><b>${number(value)}</b> ${unit} <span class=${grade ?? "faint"}>${against}${caution}</span></p>`;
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
  const [{ every, seconds }, query] = [grain(scope, params.every), site.kpis.length > 0 && { ...dueScope(context), compare: "7d" }];
  const course = query && { ...query, ...dueScope(context, every), every };
  const answers = [useQuery(context, "kpi", query && { ...query, every: "all" }), useQuery(context, "kpi", course)];
  const draw = (/** @type {Row[]} */ [whole], /** @type {Row[]} */ rows) => {
    if (!course) return remark("The spec has no KPIs for this lake. Give it packs, or add them to its kpis.csv.");
    const tile = (/** @type {import("../api.js").Kpi} */ kpi) => html`<figure key=${kpi.name}>
      <figcaption><a href=${within({ view: "kpi", kpi: kpi.name })} title=${kpi.description}>${titleOf(kpi)}</a></figcaption>
      ${headline(kpi, whole)}
      <${Chart} clock=${clock} range=${scope} label=${titleOf(kpi)} height=${110} lines=${againstLastWeek(rows, kpi.name, seconds)} />
    </figure>`;
    const without = site.kpis.filter(({ name }) => whole?.[name] == null && whole?.[`${name}_before`] == null);
    return html`<div class="tiles">${site.kpis.filter((kpi) => !without.includes(kpi)).map(tile)}</div>
      ${without.length > 0 && remark(`No data in this range: ${without.map(titleOf).join(", ")}.`)}
      ${download("kpi", course, `They rest on ${percent(whole?.coverage ?? 0)} of the expected reports.`)}`;
  };
  return html`<${Card} title="KPIs" about=${scopeName} answers=${answers} draw=${draw} />`;
}
