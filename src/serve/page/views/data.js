// Whether the data is there: completeness by hour, missing stations, inboxes and the last runs.

import { changed } from "../address.js";
import { useQuery } from "../api.js";
import { counted, number, percent } from "../format.js";
import { NEARLY_ALL, describeHour, dueHours } from "../health.js";
import { Card, column, download, placeLink, prose, remark, table } from "../parts.js";
import { html } from "../vendor/preact.js";

/** @typedef {import("../api.js").Context} Context */
/** @typedef {import("../api.js").Row} Row */
/** @typedef {import("../parts.js").Column} Column */

const SHOWN_STATIONS = 200;
const HOURS = Array.from({ length: 24 }, (_, hour) => String(hour).padStart(2, "0"));
const KEY = [["whole", "all"], ["nearly", "95% or more"], ["poor", "less"], ["", "not due, or outside the range"]];

/** @param {{context: Context}} props */
export function Data({ context }) {
  return html`<h1>Is the data there?</h1>
    <${Hours} context=${context} /><${Missing} context=${context} /><${Inboxes} context=${context} /><${Runs} context=${context} />`;
}

/** @param {{context: Context}} props */
function Hours({ context }) {
  const { clock, scope, scopeName } = context;
  const draw = (/** @type {Row[]} */ rows) => {
    const hours = dueHours(context, rows);
    if (hours.length === 0) return remark("No hour of this range is due.");
    // When the clocks go back, one hour comes twice, and the worse of the two is shown.
    const byHour = new Map(hours.toSorted((a, b) => b.share - a.share).map((row) => [clock.hour(row.time), row]));
    const cell = (/** @type {string} */ hour) => {
      const row = byHour.get(hour);
      if (!row) return html`<td><span></span></td>`;
      const title = `${hour}: ${describeHour(row)}, ${percent(row.share)} of the reports`;
      const grade = row.share === 1 ? "whole" : row.share >= NEARLY_ALL ? "nearly" : "poor";
      return html`<td><a class=${grade} title=${title} aria-label=${title} href=${changed({ hour })}></a></td>`;
    };
    const days = [...new Set([...byHour.keys()].map((hour) => hour.slice(0, 10)))].sort().reverse();
    return html`<div class="scroll"><table class="hours">
        <tr><td></td>${HOURS.map((hour, index) => html`<th scope="col">${index % 3 === 0 && hour}</th>`)}</tr>
        ${days.map((day) => html`<tr><th scope="row">${day}</th>${HOURS.map((hour) => cell(`${day}T${hour}`))}</tr>`)}
      </table></div>
      ${remark(KEY.map(([grade, text]) => html`<span class="key ${grade}"></span>${text}`))}${download("completeness", scope)}`;
  };
  return html`<${Card} title="Reports that came, by day and hour" about=${scopeName} answers=${[useQuery(context, "completeness", scope)]} draw=${draw} />`;
}

/** @param {{context: Context}} props */
function Missing({ context }) {
  const { clock, scope, scopeName, params: { hour } } = context;
  const query = hour ? { ...scope, from: hour, to: hour } : scope;
  const stations = { ...query, partly: true };
  /** @type {Column[]} */
  const columns = [
    { title: "Site", kind: "name", cell: (row) => placeLink(row) },
    { title: "First", kind: "extra", cell: (row) => clock.show(row.first) },
    { title: "Last", kind: "time", cell: (row) => clock.show(row.last) },
    column("Hours missing", "hours", "number"),
    column("In part", "partial_hours", "number"),
  ];
  const draw = (/** @type {Row[]} */ rows, /** @type {Row[]} */ hours) => {
    const empty = hour ? Number(hours.length === 0) : dueHours(context, hours).filter((own) => !own.ts).length;
    const nothing = empty > 0 && html`<p class="bad">No station at all has sent ${hour ? "this hour" : counted(empty, "hour")}.</p>`;
    if (rows.length === 0) return nothing || remark("None.");
    return [nothing, table(columns, rows), download("missing", stations, rows.length === SHOWN_STATIONS && `These are the first ${SHOWN_STATIONS}.`)];
  };
  const answers = [useQuery(context, "missing", { ...stations, limit: SHOWN_STATIONS }), useQuery(context, "completeness", query)];
  const tools = hour && html`<a href=${changed({ hour: null })}>All hours</a>`;
  const about = hour ? `The hour from ${hour.replace("T", " ")}:00 · ${scopeName.split(" · ").at(-1)}` : scopeName;
  return html`<${Card} title="Stations missing" about=${about} tools=${tools} answers=${answers} draw=${draw} />`;
}

/** @param {{context: Context}} props */
function Inboxes({ context: { site, clock } }) {
  /** @type {Column[]} */
  const columns = [
    { title: "Inbox", kind: "name", cell: ({ name, location }) => (name ? `${name}=${location}` : location) },
    { title: "State", kind: "name", cell: ({ error }) => (error ? html`<span class="bad">${prose(error)}</span>` : "up") },
    column("Lag", "lag", "number"),
    { title: "Last success", kind: "time", cell: (row) => clock.show(row.last_success && row.last_success / 1000) || "never" },
  ];
  return site.status.inboxes.length > 0 && html`<${Card} title="Inboxes" answers=${[]} draw=${() => table(columns, site.status.inboxes)} />`;
}

/** @param {{context: import("../scope.js").Unscoped}} props */
export function Runs({ context }) {
  /** @type {Column[]} */
  const columns = [
    { title: "Started", kind: "time", cell: (row) => context.clock.show(row.started) },
    column("Command", "command", "extra"),
    { title: "Outcome", cell: (row) => html`<span class=${row.outcome === "done" ? undefined : "bad"}>${row.outcome}</span>` },
    { title: "Seconds", kind: "number extra", cell: (row) => ((Date.parse(row.ended) - Date.parse(row.started)) / 1000).toFixed(1) },
    column("Files", "files_loaded", "number"),
    { title: "Rejected", kind: "number extra", cell: (row) => number(row.archives_rejected + row.files_rejected + row.records_rejected + row.rows_rejected) },
    { title: "Note", kind: "name", cell: (row) => prose(row.note) },
  ];
  const draw = (/** @type {Row[]} */ rows) => [table(columns, rows), download("runs", {})];
  return html`<${Card} title="Last runs" answers=${[useQuery(context, "runs", { limit: 24 })]} draw=${draw} />`;
}
