// One site or cell: its alerts, a KPI against last week and the site's other cells, and the
// counters behind that KPI or behind the alert that was followed.

import { changed } from "../address.js";
import { useQuery } from "../api.js";
import { Chart, points } from "../chart.js";
import { counted, shortener, titleOf } from "../format.js";
import { Card, download, problem, remark, select, table } from "../parts.js";
import { dueScope } from "../scope.js";
import { Finder } from "../search.js";
import { grain } from "../time.js";
import { html } from "../vendor/preact.js";
import { alertColumns } from "./alerts.js";
import { Usual, rangeSince } from "./episode.js";
import { chosenKpi, everySelect } from "./kpi.js";
import { againstLastWeek } from "./network.js";

/** @typedef {import("../api.js").Context} Context */
/** @typedef {import("../api.js").Row} Row */
/**
 * @typedef {object} Place
 * @property {{from: string, to: string, site: string}} query its range reaches back to the start of an alert that was followed
 * @property {string | undefined} cell
 * @property {Row[]} episodes those of the cell, or of the whole site
 * @property {string} about
 */
/** @typedef {{context: Context, place: Place}} Props */

const MOST_LINES = 12;

/** @param {{context: Context}} props */
export function Station({ context }) {
  const { clock, params: { cell, alert, kpi } } = context;
  const [station, range] = [context.params.station?.trim() ?? "", rangeSince(context)];
  const { rows: stations, error } = useQuery(context, "site", station !== "" && { ...range, site: station });
  const site = stations?.[0]?.site;
  const alerts = useQuery(context, "alerts", site !== undefined && { ...range, site: station, sort: "severity", limit: 200 });
  if (error) return html`<h1>${station}</h1>${problem(error)}`;
  if (!stations) return html`<p class="faint" aria-busy="true">Loading…</p>`;
  if (!site) return html`<h1>Which site?</h1>${remark("Find one with the search above.")}`;

  const episodes = alerts.rows?.filter((row) => row.cell == null || row.cell === cell) ?? [];
  const about = `${clock.show(range.from)} to ${clock.show(Date.parse(range.to) + 1)} · ${cell ? `${site} / ${cell}` : site}`;
  const place = { query: { ...range, site: station }, cell, episodes, about };
  // The alert that was followed is explained or, failing that, the first that has a usual value.
  const judged = episodes.filter((row) => context.site.alerts[row.alert]?.seconds);
  const first = alert ? judged.find((row) => row.alert === alert && row.cell === (cell ?? null)) : judged.find((row) => row.usual != null);
  const explained = judged.filter((row) => ["alert", "station", "object"].every((key) => row[key] === first?.[key]));
  const name = (/** @type {Row} */ row) => (stations.length > 1 ? html`<a href=${changed({ station: row.station })}>${row.station}</a>` : row.station !== site && row.station);
  const draw = (/** @type {Row[]} */ rows) => {
    const shown = cell ? episodes : rows;
    const others = rows.length > shown.length && html`<p><a href=${changed({ cell: null })}>Its other cells have ${counted(rows.length - shown.length, "alert")}</a></p>`;
    return [shown.length > 0 ? table(alertColumns(context), shown) : remark(`No alert holds for this ${cell ? "cell" : "site"} in this range.`), others];
  };
  return html`<h1>
      ${cell ? html`<a href=${changed({ cell: null })}>${site}</a> / ${cell}` : site}
      ${stations.map((row) => html`<small>${name(row)}${row.station !== site && row.about && " · "}${row.about}</small>`)}
    </h1>
    <${Card} title="Alerts" about=${about} answers=${[alerts]} draw=${draw} />
    ${first && html`<${Usual} context=${context} episodes=${explained} />`}
    ${(!alert || kpi) && html`<${Cells} context=${context} place=${place} />`}
    <${Counters} context=${context} place=${place} />`;
}

/** @param {Props} props */
function Cells({ context, place: { query: range, cell, episodes, about } }) {
  const { site, clock, params } = context;
  const [{ kpi, choice, mistake }, { every, seconds }] = [chosenKpi(context), grain(range, params.every)];
  const query = kpi !== undefined && { ...range, to: dueScope(context, every).to, kpi: kpi.name, every, by: site.by_cell, compare: "7d" };
  const answer = useQuery(context, "kpi", query);
  const cells = Map.groupBy(answer.rows?.filter((row) => (row.cell ?? row.object) != null) ?? [], (row) => String(row.cell ?? row.object));
  const names = [...cells.keys()].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const draw = () => {
    if (!kpi || !query) return remark("The spec has no KPIs for this lake.");
    const line = (/** @type {string} */ name) => ({ name, points: points(cells.get(name) ?? [], seconds, (row) => row[kpi.name]) });
    const others = names.filter((name) => name !== cell).map(line);
    /** @type {import("../chart.js").Line[]} */
    const lines = [
      ...(cell ? againstLastWeek(cells.get(cell) ?? [], kpi.name, seconds, cell) : []),
      ...others.map((own) => (cell || others.length > MOST_LINES ? { ...own, role: /** @type {const} */ ("other") } : own)),
    ];
    const note = !cell ? "Choose a cell to see it against last week." : cells.has(cell) ? "The faint lines are the site's other cells." : `The site has no cell \`${cell}\` with this KPI in this range.`;
    return html`<figure><figcaption>${titleOf(kpi)} <small>${kpi.unit}</small></figcaption>
      <${Chart} clock=${clock} range=${range} label=${titleOf(kpi)} height=${240} lines=${lines} episodes=${episodes} /></figure>${download("kpi", query, note)}`;
  };
  const tools = html`<div class="tools">${select("Cell", [["", "All"], ...names.map((name) => [name])], cell, (value) => ({ cell: value }))}${choice}${everySelect(every)}</div>`;
  return html`<${Card} title="KPI" about=${about} tools=${tools} answers=${[mistake ? { error: mistake } : answer]} draw=${draw} />`;
}

/** @param {Props} props */
function Counters({ context, place }) {
  const [{ kpi }, { counter }] = [chosenKpi(context), context.params];
  const alert = context.params.kpi ? undefined : context.params.alert;
  const behind = useQuery(context, "counters", Boolean(alert ?? kpi) && { ...place.query, alert, kpi: kpi?.name });
  const draw = (/** @type {Row[]} */ rows) => {
    const names = new Set([...(counter ? [counter] : []), ...rows.map(({ item, field }) => `${item}.${field}`)]);
    const chart = (/** @type {string} */ name) => html`<${Counter} key=${name} context=${context} place=${place} name=${name} about=${rows.find((row) => name === `${row.item}.${row.field}`)} />`;
    const toKpis = alert && kpi && remark(html`<a href=${changed({ alert: null })}>Show its KPIs</a>`);
    return [names.size > 0 ? [...names].map(chart) : remark("Find a counter to see it as it was measured."), toKpis];
  };
  const title = alert ? `Counters behind ${alert}` : kpi ? `Counters behind ${titleOf(kpi)}` : "Counters";
  const offer = (/** @type {Row} */ { item, field, source }) => ({ address: changed({ counter: `${item}.${field}` }), text: html`${source ?? field} <small>${item}</small>` });
  const tools = html`<${Finder} context=${context} label="Find a counter" query="counters" params=${place.query} offer=${offer} none="The site has no such counter." />`;
  return html`<${Card} title=${title} about=${place.about} tools=${tools} answers=${[behind]} draw=${draw} />`;
}

/**
 * A line for each station and object, each key of a list, and each bin.
 * @param {Row[]} rows
 * @param {string} field
 */
function linesOf(rows, field) {
  const [short, shortStation] = ["object", "station"].map((key) => shortener(rows.map((row) => row[key] ?? "")));
  const values = rows.flatMap((row) => {
    const keys = Object.entries(row).filter(([key]) => !["ts", "period", "station", "object", field].includes(key));
    const name = [shortStation(row.station ?? ""), short(row.object ?? "") || "Value", ...keys.map((key) => key.join(" "))].filter(Boolean).join(", ");
    return Array.isArray(row[field]) ? row[field].map((value, bin) => ({ ...row, name: `${name}, bin ${bin}`, value })) : [{ ...row, name, value: row[field] }];
  });
  const lines = Map.groupBy(values.filter(({ value }) => value != null), ({ name }) => name);
  const role = lines.size > MOST_LINES ? /** @type {const} */ ("other") : undefined;
  return [...lines].map(([name, own]) => ({ name, role, points: points(own, null, ({ value }) => value) }));
}

/** @param {Props & {name: string, about?: Row}} props */
function Counter({ context, place: { query: range, cell, episodes }, name, about }) {
  const [item, field] = name.split(/\.(.*)/s);
  const query = { ...range, cell, item, field };
  const { rows, error } = useQuery(context, "counter", query);
  const periods = [...new Set(rows?.map((row) => row.period))];
  const chart = rows && html`<${Chart} clock=${context.clock} range=${range} label=${name} height=${130} lines=${linesOf(rows, field)} episodes=${episodes} />`;
  return html`<figure aria-busy=${rows || error ? undefined : "true"}>
    <figcaption>${about?.source ?? field} <small>${[item, about?.unit, about?.description].filter(Boolean).join(" · ")}</small></figcaption>
    ${error ? problem(error) : rows ? [chart, download("counter", query, periods.length > 1 && `Its periods differ: ${periods.join(" and ")} seconds. Each point is of one period.`)] : remark("Loading…")}
  </figure>`;
}
