// One station: its alerts, any counter as it was measured, and its cells' KPIs.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { card, dates, download, form, h, remark, select } from "../dom.js";
import { SHOWN_ROWS, alertsCard, everySelect, kpiCard } from "./shared.js";

/** @typedef {import("../api.js").Row} Row */

/** @param {import("../api.js").Context} context */
export function station(context) {
  const { params } = context;
  const { from, to, station = "" } = params;
  const episodes = get("alerts", { from, to, station, limit: SHOWN_ROWS });
  const choice = h("label", {}, "Station", h("input", { name: "station", value: station, required: "" }));
  const top = [h("h1", {}, `Station ${station}`), form(params, choice, ...dates(params), everySelect(params))];
  if (!station) return top;
  return [...top, alertsCard(context, episodes), counterCard(context, episodes), kpiCard(context, "KPIs of its cells", { by: "object", station }, episodes)];
}

/**
 * @param {import("../api.js").Context} context
 * @param {Promise<Row[]>} episodes
 */
function counterCard(context, episodes) {
  const { params } = context;
  return card("Counter", async () => {
    /** @type {Row[]} */
    const fields = (await get("catalog")).filter((/** @type {Row} */ { type }) => /long|double/.test(type));
    const name = (/** @type {Row} */ { item, field }) => `${item}.${field}`;
    const chosen = fields.find((field) => name(field) === params.counter) ?? fields[0];
    if (!chosen) return [remark("The lake has no counters.")];
    const query = { from: params.from, to: params.to, station: params.station, item: chosen.item, field: chosen.field };
    const [rows, shaded] = await Promise.all([get("counter", query), episodes]);
    /** @type {(row: Row) => [string, number | null][]} */
    const points = (row) => {
      const keys = Object.entries(row).filter(([key]) => !["ts", "period", "object", chosen.field].includes(key));
      const [line, value] = [[`Object ${row.object}`, ...keys.map((key) => key.join(" "))].join(", "), row[chosen.field]];
      return Array.isArray(value) ? value.map((bin, index) => [`${line}, bin ${index + 1}`, bin]) : [[line, value]];
    };
    const unit = chosen.unit ?? (rows.length > 0 ? `value for each ${rows[0].period} s` : null);
    return [
      form(params, select("Counter", "counter", fields.map((field) => [name(field)]), name(chosen))),
      chart(context, { title: name(chosen), unit, about: chosen.description, rows, points, seconds: (row) => row.period, episodes: shaded, height: 260 }),
      download("counter", query, shaded.length > 0 ? "Alert episodes are shaded. " : ""),
    ];
  });
}
