// The episodes of all alerts: filtered, sorted and paged.

import { changed } from "../address.js";
import { useQuery } from "../api.js";
import { counted, number } from "../format.js";
import { Card, download, placeLink, remark, select, table } from "../parts.js";
import { html } from "../vendor/preact.js";

/** @typedef {import("../api.js").Context} Context */
/** @typedef {import("../api.js").Row} Row */

const PAGE_ROWS = 50;

/**
 * @param {string} name
 * @param {number} [count]
 */
export function severity(name, count) {
  return html`<span class="severity" data-severity=${name}>${count && `${number(count)} `}${name}</span>`;
}

/**
 * @param {Context} context
 * @returns {import("../parts.js").Column[]}
 */
export function alertColumns({ site, clock }) {
  const place = (/** @type {Row} */ row) => {
    if (site.alerts_of_groups.includes(row.alert)) return row.station;
    const { item, field } = site.alert_counters[row.alert] ?? {};
    return placeLink(row, { kpi: site.alert_kpis[row.alert], counter: item && `${item}.${field}`, since: row.started });
  };
  return [
    { title: "Severity", cell: (row) => severity(row.severity) },
    { title: "Alert", kind: "name", cell: (row) => row.alert },
    { title: "Site and cell", kind: "name", cell: place },
    { title: "Started", kind: "extra", cell: (row) => clock.show(row.started) },
    { title: "Ended", kind: "time", cell: (row) => clock.show(row.ended) || html`<span class="bad">open</span>` },
  ];
}

/** @param {{context: Context}} props */
export function Alerts({ context }) {
  const { scope, scopeName, params: { alert, severity: gravity, state, sort = "severity", page: given } } = context;
  const [page, query] = [Math.max(Math.floor(Number(given)) || 1, 1), { ...scope, alert, severity: gravity, state, sort }];
  const counts = useQuery(context, "alert_counts", scope);
  const episodes = useQuery(context, "alerts", { ...query, offset: (page - 1) * PAGE_ROWS, limit: PAGE_ROWS });
  const filter = (/** @type {string} */ label, /** @type {string} */ name, /** @type {string[]} */ values) =>
    select(label, [["", "All"], ...[...new Set(values)].map((value) => [value])], context.params[name], (value) => ({ [name]: value, page: null }));
  const all = (/** @type {string} */ name) => counts.rows?.map((row) => row[name]) ?? [];
  const tools = html`<div class="tools">${filter("State", "state", ["open", "ended"])}${filter("Severity", "severity", all("severity"))}${filter("Alert", "alert", all("alert"))}</div>`;
  const draw = (/** @type {Row[]} */ kinds, /** @type {Row[]} */ rows) => {
    const wanted = kinds.filter((row) => row.alert === (alert ?? row.alert) && row.severity === (gravity ?? row.severity));
    const total = wanted.reduce((sum, row) => sum + (state ? row[state] : row.open + row.ended), 0);
    if (total === 0) return remark(kinds.length > 0 ? "No alert fits these filters." : "No alert holds in this range.");
    const pages = Math.ceil(total / PAGE_ROWS);
    const turn = (/** @type {number} */ to, /** @type {string} */ text) => to >= 1 && to <= pages && html`<a href=${changed({ page: to })}>${text}</a>`;
    const columns = alertColumns(context).map((own, place) => ({ ...own, sort: ["severity", "alert", "site", "started"][place] }));
    return html`<p class="pages"><b>${counted(total, "alert")}</b><span>page ${page} of ${pages}</span>${turn(Math.min(page - 1, pages), "Previous")}${turn(page + 1, "Next")}</p>
      ${table(columns, rows, sort)}${download("alerts", query)}`;
  };
  return html`<h1>What has gone wrong?</h1><${Card} title="Alerts" about=${scopeName} tools=${tools} answers=${[counts, episodes]} draw=${draw} />`;
}
