// A map of the sites, coloured by a KPI or by their alerts. It loads no map tiles.

import { go, within } from "../address.js";
import { useQuery } from "../api.js";
import { colour } from "../chart.js";
import { apart, counted, titleOf } from "../format.js";
import { Card, remark, select } from "../parts.js";
import { html, useEffect, useRef, useState } from "../vendor/preact.js";

/** @typedef {import("../api.js").Row} Row */
/** @typedef {{grade: string, text: string}} Mark */
/** @typedef {{marks: Map<string, Mark>, rest: Mark, key: Mark[]}} Colouring */

/** The colours of the dots, in drawing order, so that the worst sites lie on top. */
const GRADES = ["line", "whole", "nearly", "poor"];
const [HEIGHT, MARGIN] = [380, 20];

/**
 * @param {Row[]} episodes the most severe first
 * @returns {Colouring}
 */
function byAlerts(episodes) {
  const mark = (/** @type {Row} */ { severity, alert }) => ({ grade: ["critical", "major"].includes(severity) ? "poor" : "nearly", text: alert });
  const rest = { grade: "whole", text: "no open alert" };
  const key = [{ grade: "poor", text: "critical or major" }, { grade: "nearly", text: "other alerts" }, rest];
  return { marks: new Map(episodes.toReversed().map((row) => [row.site, mark(row)])), rest, key };
}

/**
 * A KPI has no thresholds, so the colours rank the sites.
 * @param {Row[]} rows
 * @param {import("../api.js").Kpi} kpi
 * @returns {Colouring}
 */
function byKpi(rows, { name, better }) {
  const sign = better === "high" ? 1 : -1;
  const ranked = rows.filter((row) => row[name] != null).sort((a, b) => sign * (a[name] - b[name]));
  const [poor, nearly] = [0.05, 0.2].map((share) => ranked[Math.ceil(share * ranked.length)]?.[name]);
  const [show, side] = [apart([poor, nearly]), sign > 0 ? "below" : "above"];
  const grade = (/** @type {number} */ value) => (sign * (value - poor) < 0 ? "poor" : sign * (value - nearly) < 0 ? "nearly" : "whole");
  const rest = { grade: "line", text: "no data" };
  const key = [{ grade: "poor", text: `${side} ${show(poor)}` }, { grade: "nearly", text: `${side} ${show(nearly)}` }, { grade: "whole", text: "the others" }, rest];
  return { marks: new Map(ranked.map((row) => [row.site ?? row.station, { grade: grade(row[name]), text: String(Number(row[name].toPrecision(6))) }])), rest, key };
}

/** @param {{context: import("../api.js").Context, kpi?: import("../api.js").Kpi}} props */
export function SiteMap({ context, kpi: fixed }) {
  const { site, scope, scopeName, params } = context;
  const kpi = fixed ?? site.kpis.find(({ name }) => name === params.colour);
  const query = kpi ? { ...scope, kpi: kpi.name, every: "all", by: "site" in site.attributes ? "station" : "site" } : { ...scope, state: "open", muted: false, sort: "severity" };
  const answers = [useQuery(context, "places", scope), useQuery(context, kpi ? "kpi" : "alerts", query)];
  const tools = !fixed && select("Colour by", [["", "open alerts"], ...site.kpis.map((own) => [own.name, titleOf(own)])], kpi?.name, (value) => ({ colour: value }));
  const draw = (/** @type {Row[]} */ places, /** @type {Row[]} */ rows) =>
    places.length > 0 ? html`<${Plot} places=${places} rows=${rows} kpi=${kpi} />` : remark("No site in this scope has coordinates.");
  return html`<${Card} title="Sites" about=${scopeName} tools=${tools} answers=${answers} draw=${draw} />`;
}

/**
 * Each site's place on a canvas of this width, with distances true in both directions.
 * @param {Row[]} places
 * @param {number} width
 */
function project(places, width) {
  const bounds = (/** @type {string} */ name) => {
    const sorted = Float64Array.from(places, (row) => row[name]).sort();
    return [sorted[0], sorted[sorted.length - 1]];
  };
  const [[south, north], [west, east]] = [bounds("latitude"), bounds("longitude")];
  const narrowing = Math.cos((((south + north) / 2) * Math.PI) / 180);
  const scale = Math.min((width - 2 * MARGIN) / ((east - west) * narrowing || 1e-9), (HEIGHT - 2 * MARGIN) / (north - south || 1e-9));
  return places.map(({ site, latitude, longitude }) => ({
    site,
    x: width / 2 + (longitude - (west + east) / 2) * narrowing * scale,
    y: HEIGHT / 2 - (latitude - (south + north) / 2) * scale,
  }));
}

/** @param {{places: Row[], rows: Row[], kpi?: import("../api.js").Kpi}} props */
function Plot({ places, rows, kpi }) {
  const canvas = useRef(/** @type {HTMLCanvasElement | null} */ (null));
  const [drawn, setDrawn] = useState(/** @type {{dots: (Row & Mark)[], key: Mark[]}} */ ({ dots: [], key: [] }));
  useEffect(() => {
    const [element, { marks, rest, key }] = [/** @type {HTMLCanvasElement} */ (canvas.current), kpi ? byKpi(rows, kpi) : byAlerts(rows)];
    const observer = new ResizeObserver(() => {
      const dots = project(places, element.clientWidth).map((dot) => ({ ...dot, ...(marks.get(dot.site) ?? rest) }));
      paint(element, dots);
      setDrawn({ dots, key });
    });
    observer.observe(element);
    return () => observer.disconnect();
  }, [places, rows, colour("text")]);
  const nearest = (/** @type {MouseEvent} */ { offsetX, offsetY }) => {
    const near = drawn.dots.filter(({ x, y }) => Math.hypot(x - offsetX, y - offsetY) < 9);
    return near.sort((a, b) => GRADES.indexOf(b.grade) - GRADES.indexOf(a.grade) || Math.hypot(a.x - offsetX, a.y - offsetY) - Math.hypot(b.x - offsetX, b.y - offsetY))[0];
  };
  const name = (/** @type {MouseEvent} */ event, dot = nearest(event)) => canvas.current?.setAttribute("title", dot ? `${dot.site}: ${dot.text}` : "");
  const open = (/** @type {MouseEvent} */ event, dot = nearest(event)) => dot && go(within({ view: "station", station: dot.site, kpi: kpi?.name }));
  return html`<canvas class="sites" ref=${canvas} role="img" aria-label="A map of ${counted(places.length, "site")}" onMouseMove=${name} onClick=${open}></canvas>
    ${remark(drawn.key.map(({ grade, text }) => html`<span class="key ${grade}"></span>${text}`))}`;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {(Row & Mark)[]} dots
 */
function paint(canvas, dots) {
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, HEIGHT * devicePixelRatio];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  const radius = Math.min(Math.max(90 / Math.sqrt(dots.length), 1), 7);
  for (const grade of GRADES) {
    pen.fillStyle = colour(grade);
    for (const { x, y } of dots.filter((dot) => dot.grade === grade)) {
      pen.beginPath();
      pen.arc(x, y, grade === "poor" ? radius + 1 : radius, 0, 2 * Math.PI);
      pen.fill();
    }
  }
  pen.fillStyle = colour("faint");
  if (dots.length <= 40) dots.forEach(({ site, x, y }) => pen.fillText(site.length > 24 ? `…${site.slice(-23)}` : site, x + radius + 4, y + 3));
}
