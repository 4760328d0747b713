// The episodes of all alerts: filtered, sorted and paged.

import { IN, changed, within } from "../address.js";
import { useQuery } from "../api.js";
import { apart, counted, number } from "../format.js";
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
 * A link to the screen that explains an episode.
 * @param {Context} context
 * @param {Row} row
 * @param {import("../api.js").Params} [more]
 */
export function episodeLink({ site }, row, more) {
  const alert = site.alerts[row.alert];
  const params = { kpi: alert?.kpi, alert: alert && row.alert, since: row.started, ...more };
  if (!alert?.is_of_groups) return placeLink(row, params);
  const scope = alert.by && site.attributes[alert.by]?.includes(row.station) && { [IN + alert.by]: row.station };
  const address = within({ view: "kpi", group: row.station, object: row.object, ...scope, ...params });
  return html`${alert.by !== "network" && `${alert.by} `}<a href=${address}>${[row.station, row.object].filter(Boolean).join(" / ")}</a>`;
}

/**
 * An episode's alert, with its value against the usual one, and what else it says of itself.
 * @param {Context} context
 * @param {Row} row
 */
export function reason({ site }, { alert, value, usual, muted, detail }) {
  const [unit, limit] = [site.kpis.find(({ name }) => name === site.alerts[alert]?.kpi)?.unit, site.alerts[alert]?.limit];
  const show = (/** @type {number} */ own) => [apart([value, usual ?? limit])(own), unit].filter(Boolean).join(" ");
  const against = usual != null ? `, usually ${show(usual)}` : limit != null ? `, with a limit of ${show(limit)}` : "";
  const notes = [value != null && show(value) + against, muted && `muted: ${muted}`, detail];
  return html`${alert}${notes.map((note) => note && html`<small>${note}</small>`)}`;
}

/**
 * @param {Context} context
 * @returns {import("../parts.js").Column[]}
 */
export function alertColumns(context) {
  const end = (/** @type {Row} */ { ended }) => (ended ? `until ${context.clock.show(ended)}` : html`<span class="bad">open</span>`);
  return [
    { title: "Severity", cell: (row) => severity(row.severity) },
    { title: "Alert", kind: "name", cell: (row) => reason(context, row) },
    { title: "Site and cell", kind: "name", cell: (row) => episodeLink(context, row) },
    { title: "Started", kind: "time", cell: (row) => html`${context.clock.show(row.started)}<small>${end(row)}</small>` },
  ];
}

/** @param {{context: Context}} props */
export function Alerts({ context }) {
  const { scope, scopeName, params: { alert, severity: gravity, state, sort = "severity", page: given } } = context;
  const counts = useQuery(context, "alert_counts", { ...scope, muted: false });
  const wanted = counts.rows?.filter((row) => row.alert === (alert ?? row.alert) && row.severity === (gravity ?? row.severity));
  const total = wanted?.reduce((sum, row) => sum + (state ? row[state] : row.open + row.ended), 0);
  const pages = total ? Math.ceil(total / PAGE_ROWS) : Infinity;
  const [page, query] = [Math.min(Math.max(Math.floor(Number(given)) || 1, 1), pages), { ...scope, alert, severity: gravity, state, sort }];
  const episodes = useQuery(context, "alerts", { ...query, muted: false, offset: (page - 1) * PAGE_ROWS, limit: PAGE_ROWS });
  const filter = (/** @type {string} */ label, /** @type {string} */ name, /** @type {string[]} */ values) =>
    select(label, [["", "All"], ...[...new Set(values)].map((value) => [value])], context.params[name], (value) => ({ [name]: value, page: null }));
  const all = (/** @type {string} */ name) => counts.rows?.map((row) => row[name]) ?? [];
  const tools = html`<div class="tools">${filter("State", "state", ["open", "ended"])}${filter("Severity", "severity", all("severity"))}${filter("Alert", "alert", all("alert"))}</div>`;
  const draw = (/** @type {Row[]} */ kinds, /** @type {Row[]} */ rows) => {
    if (!total) return remark(kinds.length > 0 ? "No alert fits these filters." : "No alert holds in this range.");
    const turn = (/** @type {number} */ to, /** @type {string} */ text) => to >= 1 && to <= pages && html`<a href=${changed({ page: to })}>${text}</a>`;
    const columns = alertColumns(context).map((own, place) => ({ ...own, sort: ["severity", "alert", "site", "started"][place] }));
    return html`<p class="pages"><b>${counted(total, "alert")}</b><span>page ${page} of ${pages}</span>${turn(page - 1, "Previous")}${turn(page + 1, "Next")}</p>
      ${table(columns, rows, sort)}${download("alerts", { ...query, muted: false })}`;
  };
  return html`<h1>What has gone wrong?</h1>
    <${Card} title="Alerts" about=${scopeName} tools=${tools} answers=${[counts, episodes]} draw=${draw} /><${Muted} context=${context} query=${{ ...query, muted: true }} />`;
}

/** @param {{context: Context, query: import("../api.js").Params}} props */
function Muted({ context, query }) {
  const answer = useQuery(context, "alerts", { ...query, limit: PAGE_ROWS });
  const draw = (/** @type {Row[]} */ rows) => [table(alertColumns(context), rows), download("alerts", query, rows.length === PAGE_ROWS && `These are the first ${PAGE_ROWS}.`)];
  return (answer.error || Boolean(answer.rows?.length)) && html`<${Card} title="Muted for planned work" about=${context.scopeName} answers=${[answer]} draw=${draw} />`;
}
