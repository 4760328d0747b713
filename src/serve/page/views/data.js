// Is the data there?

import { get, search } from "../api.js";
import { card, column, dates, download, form, h, number, remark, table } from "../dom.js";
import { addDays } from "../time.js";
import { SHOWN_ROWS, cutShort, stationLink } from "./shared.js";

/** @typedef {import("../api.js").Context} Context */
/** @typedef {import("../api.js").Row} Row */

/** @param {Context} context */
export function data(context) {
  const { from, to } = context.params;
  return [h("h1", {}, "Is the data there?"), form({ view: "data" }, ...dates({ from, to })), mapCard(context), missingCard(context), runsCard(context)];
}

/** @param {Context} context */
function mapCard({ clock, params: { from, to } }) {
  return card("Stations that reported, by day and hour", async () => {
    /** @type {Row[]} */
    const rows = await get("completeness", { from, to });
    if (rows.length === 0) return [remark("No station reported in this range.")];
    // Of an hour that comes twice, the worse one is shown.
    const byHour = new Map([...rows].sort((a, b) => a.missing - b.missing).map((row) => [clock.show(row.ts).slice(0, 13).replace(" ", "T"), row]));
    const hours = Array.from({ length: 24 }, (_, hour) => String(hour).padStart(2, "0"));
    const cell = (/** @type {string} */ hour) => {
      const row = byHour.get(hour);
      if (!row) return h("td", {}, h("span", { title: `${hour}: no data` }));
      const title = `${clock.show(row.ts)}: ${number(row.received)} of ${number(row.expected)} stations`;
      if (row.missing === 0) return h("td", {}, h("span", { class: "whole", title, role: "img", "aria-label": title }));
      const grade = row.received >= 0.95 * row.expected ? "nearly" : "poor";
      return h("td", {}, h("a", { class: grade, title, "aria-label": title, href: search({ view: "data", from, to, hour }) }));
    };
    const head = h("tr", {}, h("td"), ...hours.map((hour, index) => h("th", { scope: "col" }, index % 3 === 0 && hour)));
    const days = [];
    for (let day = to.slice(0, 10); day >= clock.day(rows[0].ts); day = addDays(day, -1)) {
      days.push(h("tr", {}, h("th", { scope: "row" }, day), ...hours.map((hour) => cell(`${day}T${hour}`))));
    }
    const grades = [["whole", "all"], ["nearly", "95% or more"], ["poor", "fewer"], ["", "no data"]];
    const key = remark(...grades.flatMap(([grade, text]) => [h("span", { class: `key ${grade}` }), text]));
    return [h("div", { class: "scroll" }, h("table", { class: "map" }, head, ...days)), key, download("completeness", { from, to })];
  });
}

/** @param {Context} context */
function missingCard(context) {
  const { clock, params: { from, to, hour } } = context;
  const range = hour ? { from: hour, to: hour } : { from: [from, addDays(to, -1)].sort()[1], to };
  return card(hour ? `Stations missing at ${hour.replace("T", " ")}:00` : `Stations missing from ${range.from} to ${to}`, async () => {
    const rows = await get("missing", { ...range, limit: SHOWN_ROWS });
    /** @type {import("../dom.js").Column[]} */
    const columns = [
      { title: "Station", cell: (row) => stationLink({ ...context, params: { from: range.from.slice(0, 10), to: range.to.slice(0, 10) } }, row) },
      { title: "First", cell: (row) => clock.show(row.first) },
      { title: "Last", cell: (row) => clock.show(row.last) },
      column("Hours", "hours", "number"),
    ];
    return rows.length > 0 ? [table(columns, rows), download("missing", range, cutShort(rows))] : [remark("None.")];
  });
}

/** @param {Context} context */
function runsCard({ clock }) {
  /** @type {import("../dom.js").Column[]} */
  const columns = [
    { title: "Started", cell: (row) => clock.show(row.started) },
    column("Command", "command"),
    { title: "Outcome", cell: (row) => h("span", { class: row.outcome === "done" ? undefined : "bad" }, row.outcome) },
    { title: "Seconds", kind: "number", cell: (row) => number((Date.parse(row.ended) - Date.parse(row.started)) / 1000) },
    ...["archives", "files", "rows"].flatMap((level) => {
      const title = level[0].toUpperCase() + level.slice(1);
      return [column(title, `${level}_loaded`, "number"), column(`${title} rejected`, `${level}_rejected`, "number")];
    }),
  ];
  return card("Last runs", async () => [table(columns, await get("runs", { limit: 24 })), download("runs", {})]);
}
