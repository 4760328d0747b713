// One KPI: its values over time, and its worst cells.

import { useQuery } from "../api.js";
import { Chart } from "../chart.js";
import { apart, percent, titleOf } from "../format.js";
import { Card, download, placeLink, problem, remark, select, table } from "../parts.js";
import { dueScope } from "../scope.js";
import { grain } from "../time.js";
import { html } from "../vendor/preact.js";
import { Usual, rangeSince } from "./episode.js";
import { SiteMap } from "./map.js";
import { againstLastWeek, headline } from "./network.js";

/** @typedef {import("../api.js").Context} Context */
/** @typedef {import("../api.js").Row} Row */
/** @typedef {{context: Context, kpi: import("../api.js").Kpi}} Props */

const WORST = 20;

/**
 * The KPI that the address names, or else the first.
 * @param {Context} context
 */
export function chosenKpi({ site, params }) {
  const kpi = params.kpi ? site.kpis.find(({ name }) => name === params.kpi) : site.kpis[0];
  const choice = site.kpis.length > 0 && select("KPI", site.kpis.map((own) => [own.name, titleOf(own)]), params.kpi ?? kpi?.name, (name) => ({ kpi: name, alert: null, group: null }));
  return { kpi, choice, mistake: params.kpi && !kpi ? `There is no KPI \`${params.kpi}\` for this lake.` : undefined };
}

/** @param {string} every */
export function everySelect(every) {
  return select("Every", [["15m", "15 minutes"], ["hour"], ["day"]], every, (value) => ({ every: value }));
}

/** @param {{context: Context}} props */
export function Kpi({ context }) {
  const { kpi, choice, mistake } = chosenKpi(context);
  if (!kpi) return html`<div class="tools">${choice}</div>${problem(mistake ?? "The spec has no KPIs for this lake.")}`;
  return html`<div class="head"><h1>${titleOf(kpi)} <small>${kpi.description}</small></h1><div class="tools">${choice}</div></div>
    ${context.params.group && html`<${Group} context=${context} />`}
    <${Course} context=${context} kpi=${kpi} />
    ${kpi.better ? html`<${Worst} context=${context} kpi=${kpi} />` : remark("To rank cells, say in kpis.csv whether high or low is better.")}
    ${context.site.has_coordinates && html`<${SiteMap} context=${context} kpi=${kpi} />`}`;
}

/**
 * The episodes of a group, such as a city, whose alert was followed.
 * @param {{context: Context}} props
 */
function Group({ context }) {
  const { alert, group, object } = context.params;
  const { rows, error } = useQuery(context, "alerts", { ...rangeSince(context), alert, station: group });
  const episodes = rows?.filter((row) => row.object === (object ?? null));
  return error ? problem(error) : Boolean(episodes?.length) && html`<${Usual} context=${context} episodes=${episodes} />`;
}

/** @param {Props} props */
function Course({ context, kpi }) {
  const { clock, scope, scopeName, params } = context;
  const [{ every, seconds }, query] = [grain(scope, params.every), { ...dueScope(context), kpi: kpi.name, compare: "7d" }];
  const course = { ...query, ...dueScope(context, every), every };
  const answers = [useQuery(context, "kpi", { ...query, every: "all" }), useQuery(context, "kpi", course)];
  const draw = (/** @type {Row[]} */ [whole], /** @type {Row[]} */ rows) => html`${headline(kpi, whole)}
    <${Chart} clock=${clock} range=${scope} label=${titleOf(kpi)} height=${220} lines=${againstLastWeek(rows, kpi.name, seconds)} />
    ${download("kpi", course)}`;
  return html`<${Card} title="Against last week" about=${scopeName} tools=${everySelect(every)} answers=${answers} draw=${draw} />`;
}

/** @param {Props} props */
function Worst({ context, kpi: { name, unit } }) {
  const { site, scopeName, params } = context;
  const byChange = params.rank === "change";
  const query = { ...dueScope(context), kpi: name, every: "all", by: site.by_cell, worst: WORST, rank: params.rank === "impact" ? "impact" : null, compare: byChange ? "7d" : null };
  const draw = (/** @type {Row[]} */ rows) => {
    if (rows.length === 0) return remark(`No cell has enough traffic in this range${byChange ? ", and a week before it" : ""}.`);
    const values = (/** @type {string} */ title, /** @type {string} */ key, kind = "number") => {
      const show = apart(rows.map((row) => row[key]));
      return key in rows[0] ? [{ title, kind, cell: (/** @type {Row} */ row) => show(row[key]) }] : [];
    };
    const columns = [
      { title: "Site and cell", kind: "name", cell: (/** @type {Row} */ row) => placeLink(row, { kpi: name }) },
      ...values(unit ? `Value (${unit})` : "Value", name),
      ...values("Last week", `${name}_before`, "number extra"),
      ...values("Change", `${name}_change`),
      ...values("Impact", `${name}_impact`),
      ...values("Volume", `${name}_volume`, "number extra"),
      { title: "Coverage", kind: "number", cell: (/** @type {Row} */ row) => percent(row.coverage) },
    ];
    return [table(columns, rows), download("kpi", query, query.rank && "A cell's impact is how much better the KPI of this scope would be without it.")];
  };
  const tools = select("Rank by", [["", "value"], ["change", "change on last week"], ["impact"]], params.rank, (rank) => ({ rank }));
  return html`<${Card} title="Worst cells" about=${scopeName} tools=${tools} answers=${[useQuery(context, "kpi", query)]} draw=${draw} />`;
}
