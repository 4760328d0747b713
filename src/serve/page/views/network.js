// What is wrong in the network?

import { get } from "../api.js";
import { card, column, dates, download, form, h, number, remark, select, table } from "../dom.js";
import { SHOWN_ROWS, alertsCard, everySelect, kpiCard, stationLink } from "./shared.js";

/** @typedef {import("../api.js").Row} Row */

/** @param {import("../api.js").Context} context */
export function network(context) {
  const { site, params } = context;
  const areas = Object.entries(site.attributes).flatMap(([name, values]) => values.map((value) => [`${name}:${value}`, `${name} ${value}`]));
  const [attribute, value] = params.area?.split(/:(.*)/s) ?? [];
  const area = areas.length > 0 ? [select("KPIs of", "area", [["", "the whole network"], ...areas], params.area)] : [];
  return [
    h("h1", {}, "What is wrong in the network?"),
    form(params, ...dates(params), everySelect(params), ...area),
    alertsCard(context, get("alerts", { from: params.from, to: params.to, limit: SHOWN_ROWS })),
    kpiCard(context, "KPIs", { attribute, value }),
    ...worstCard(context, { attribute, value }),
  ];
}

/**
 * @param {import("../api.js").Context} context
 * @param {import("../api.js").Params} scope
 */
function worstCard(context, scope) {
  const { site, params } = context;
  const ranked = site.kpis.filter(({ better }) => better);
  const kpi = ranked.find(({ name }) => name === params.kpi) ?? ranked[0];
  if (!kpi) return [];
  const fill = async () => {
    const query = { from: params.from, to: params.to, kpi: kpi.name, every: "all", by: "object", worst: 20, ...scope };
    /** @type {Row[]} */
    const rows = await get("kpi", query);
    rows.sort((a, b) => (a[kpi.name] - b[kpi.name]) * (kpi.better === "high" ? 1 : -1));
    /** @type {import("../dom.js").Column[]} */
    const columns = [
      { title: "Station", cell: (row) => stationLink(context, row) },
      column("Object", "object"),
      column(kpi.unit ? `${kpi.name} (${kpi.unit})` : kpi.name, kpi.name, "number"),
      column("Volume", `${kpi.name}_volume`, "number"),
      { title: "Coverage (%)", kind: "number", cell: (row) => number(row.coverage && 100 * row.coverage) },
    ];
    const choice = form(params, select("By", "kpi", ranked.map(({ name }) => [name]), kpi.name));
    return rows.length > 0 ? [choice, table(columns, rows), download("kpi", query)] : [choice, remark("No cell has enough traffic in this range.")];
  };
  return [card("Worst cells", fill)];
}
