// What the views of the network and of one station have in common.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { card, column, download, h, link, remark, select, table } from "../dom.js";

/** @typedef {import("../api.js").Context} Context */
/** @typedef {import("../api.js").Row} Row */

export const SHOWN_ROWS = 200;
const SECONDS = { "15m": 900, hour: 3600, day: 86_400 };

/** @param {Record<string, string>} params */
export function everySelect({ every }) {
  return select("Every", "every", Object.keys(SECONDS).map((name) => [name]), every ?? "hour");
}

/**
 * @param {Context} context
 * @param {Row} row
 * @param {import("../api.js").Params} [more]
 */
export function stationLink({ params: { from, to } }, row, more) {
  return link({ view: "station", station: row.station, from, to, ...more }, row.station);
}

/**
 * @param {Context} context
 * @param {Promise<Row[]>} episodes
 */
export function alertsCard(context, episodes) {
  const { site, clock, params: { from, to, station } } = context;
  const counter = (/** @type {Row} */ { alert }) => {
    const { item, field } = site.alert_counters[alert] ?? {};
    return { counter: item && `${item}.${field}` };
  };
  const columns = [
    column("Alert", "alert"),
    { title: "Station", cell: (/** @type {Row} */ row) => stationLink(context, row, counter(row)) },
    column("Object", "object"),
    column("Severity", "severity"),
    { title: "Started", cell: (/** @type {Row} */ row) => clock.show(row.started) },
    { title: "Ended", cell: (/** @type {Row} */ row) => clock.show(row.ended) || h("span", { class: "bad" }, "open") },
  ];
  return card("Alerts", async () => {
    const rows = await episodes;
    if (rows.length === 0) return [remark("No alert holds in this range.")];
    return [table(columns, rows), download("alerts", { from, to, station }, cutShort(rows))];
  });
}

/** @param {Row[]} rows */
export function cutShort(rows) {
  return rows.length < SHOWN_ROWS ? "" : `These are the first ${SHOWN_ROWS}. `;
}

/**
 * A chart for each KPI, with a line for the network or for each object.
 * @param {Context} context
 * @param {string} title
 * @param {import("../api.js").Params} scope
 * @param {Promise<Row[]>} [episodes]
 */
export function kpiCard(context, title, scope, episodes) {
  const { site, clock, params: { from, to, every = "hour" } } = context;
  return card(title, async () => {
    if (site.kpis.length === 0) return [remark("The spec has no KPIs. Add them to its kpis.csv.")];
    const query = { from, to, every, ...scope };
    const [rows, shaded] = await Promise.all([get("kpi", query), episodes]);
    const nextDay = (/** @type {Row} */ row) => clock.span({ from, to: clock.day(row.ts) })[1];
    const seconds = (/** @type {Row} */ row) => (every === "day" ? (nextDay(row) - Date.parse(row.ts)) / 1000 : every === "15m" ? SECONDS["15m"] : SECONDS.hour);
    const coverage = { name: "coverage", unit: "%", description: "Share of the expected reports that arrived" };
    const charts = [...site.kpis, coverage].map(({ name, unit, description }) => {
      const scale = name === coverage.name ? 100 : 1;
      /** @type {(row: Row) => [string, number | null][]} */
      const points = (row) => [[row.object === undefined ? "Value" : `Object ${row.object}`, row[name] && row[name] * scale]];
      return chart(context, { title: name, unit, about: description, rows, points, seconds, episodes: shaded });
    });
    return [h("div", { class: "charts" }, ...charts), download("kpi", query)];
  });
}
