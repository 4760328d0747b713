// The morning's list: the cells that need a person, worst first, each with its reason and the counter
// that moved.

import { within } from "../address.js";
import { useQuery } from "../api.js";
import { apart, number } from "../format.js";
import { Card, download, prose, remark, table } from "../parts.js";
import { html } from "../vendor/preact.js";
import { episodeLink, reason, severity } from "./alerts.js";

/** @typedef {import("../api.js").Context} Context */
/** @typedef {import("../api.js").Row} Row */

const SHOWN_CELLS = 10;

/** @param {{context: Context}} props */
export function Attention({ context }) {
  const { scope, scopeName, clock } = context;
  const counts = (/** @type {boolean} */ muted) => useQuery(context, "alert_counts", { ...scope, muted });
  const answers = [counts(false), counts(true), useQuery(context, "attention", { ...scope, limit: SHOWN_CELLS })];
  /** @type {import("../parts.js").Column[]} */
  const columns = [
    { title: "Site and cell", kind: "name", cell: (row) => html`${episodeLink(context, row)}<small>${severity(row.severity)} since ${clock.show(row.started)}</small>` },
    { title: "Reason", kind: "name", cell: (row) => row.episodes.map((/** @type {Row} */ own) => html`<div>${reason(context, own)}</div>`) },
    { title: "Counter that moved", kind: "name", cell: (row) => html`<${Moved} key=${row.alert_id} context=${context} episode=${row} />` },
  ];
  const draw = (/** @type {Row[]} */ kinds, /** @type {Row[]} */ muted, /** @type {Row[]} */ open) => {
    const total = (/** @type {Row[]} */ rows, /** @type {string} */ state) => rows.reduce((sum, row) => sum + row[state], 0);
    const severities = [...Map.groupBy(kinds.filter((row) => row.open > 0), (row) => row.severity)];
    const chips = severities.map(([name, rows]) => html`<a href=${within({ view: "alerts", severity: name, state: "open" })}>${severity(name, total(rows, "open"))}</a>`);
    const cells = [...Map.groupBy(open, (row) => JSON.stringify([row.site, row.cell])).values()].map((episodes) => ({ ...episodes[0], episodes }));
    const totals = [`${number(total(kinds, "open"))} open`, `${number(total(kinds, "ended"))} ended`, muted.length > 0 && `${number(total(muted, "open") + total(muted, "ended"))} muted`];
    const all = html`<a href=${within({ view: "alerts" })}>All alerts: ${totals.filter(Boolean).join(", ")}</a>`;
    const note = html`${total(kinds, "open") > open.length && `These are the worst ${SHOWN_CELLS}.`} ${all} ·`;
    return html`<p class="verdict">${chips.length > 0 ? chips : context.dueUntil ? "No alert is open" : "No alert of this range is still open"}</p>${cells.length > 0 ? [table(columns, cells), download("attention", scope, note)] : remark(all)}`;
  };
  return html`<${Card} title="Cells that need a person" about=${scopeName} answers=${answers} draw=${draw} />`;
}

/** @param {{context: Context, episode: Row}} props */
function Moved({ context, episode }) {
  const { alert, started, raised, station, cell } = episode;
  const hasCounters = context.site.alerts[alert]?.is_of_groups === false;
  const { rows, error } = useQuery(context, "moved", hasCounters && { from: started, to: raised ?? started, site: station, cell, alert });
  if (error) return html`<small>${prose(error)}</small>`;
  if (!rows?.length) return html`<span class="faint" aria-busy=${rows ? undefined : "true"}>${rows ? "–" : "Loading…"}</span>`;
  const [{ field, source, value, usual }] = rows;
  const show = apart([value, usual]);
  return html`${source ?? field}<small>${show(value)} in an hour, usually ${show(usual)}</small>`;
}
