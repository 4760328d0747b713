// Lines over time. A sample that is missing is a gap, and never a zero.

import { fixed, number } from "./format.js";
import { html, useEffect, useRef } from "./vendor/preact.js";

/** @typedef {import("./api.js").Row} Row */
/**
 * @typedef {object} Line
 * @property {string} name
 * @property {[number, number, number | null][]} points each a start and a length in seconds, and a value
 * @property {"before" | "other" | "usual" | "limit"} [role] last week's is dashed, and another cell's is faint. The
 *   band between an alert's usual value and its limit is filled
 */
/**
 * @typedef {object} Chart
 * @property {import("./time.js").Clock} clock
 * @property {{from: string, to: string}} range
 * @property {string} label
 * @property {Line[]} lines
 * @property {Row[]} [episodes] shaded and named, from `started` to `ended`
 * @property {number} [height]
 */

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });

/** @param {string} name */
export function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/**
 * @param {Row[]} rows
 * @param {number | null} seconds of each row, unless it has its own `period`
 * @param {(row: Row) => number | null} value
 * @returns {Line["points"]}
 */
export function points(rows, seconds, value) {
  return rows.map((row) => [Date.parse(row.ts) / 1000, seconds ?? row.period, value(row)]);
}

/** @param {Chart} chart */
export function Chart(chart) {
  const holder = useRef(/** @type {HTMLElement | null} */ (null));
  const hasValues = chart.lines.some((line) => line.points.some(([, , value]) => value != null));
  const contents = JSON.stringify([chart.lines, chart.episodes, chart.range, colour("text")]);
  useEffect(() => {
    const remove = holder.current && hasValues ? draw(chart, holder.current) : undefined;
    holder.current?.style.removeProperty("min-height");
    return remove;
  }, [contents]);
  return html`<div class="chart" ref=${holder}></div>${!hasValues && html`<p class="faint">No data in this range.</p>`}`;
}

/** @param {Line} line */
function withGaps(line) {
  /** @type {Map<number, number | null>} */
  const byTime = new Map();
  const sorted = [...line.points].sort(([a], [b]) => a - b);
  for (const [index, [start, seconds, value]] of sorted.entries()) {
    byTime.set(start, value);
    // The margin allows for the day of 25 hours on which the clocks go back.
    if ((sorted[index + 1]?.[0] ?? 0) - start > 1.1 * seconds) byTime.set(start + seconds, null);
  }
  return /** @type {uPlot.AlignedData} */ ([[...byTime.keys()], [...byTime.values()]]);
}

/**
 * The indices of the values that have a gap on both sides.
 * @param {ArrayLike<number | null | undefined>} values
 */
function loners(values) {
  // A line has `undefined` at the times that only other lines have, and `null` in its own gaps.
  const own = Array.from(values, (value, index) => ({ value, index })).filter(({ value }) => value !== undefined);
  return own.filter(({ value }, at) => value !== null && own[at - 1]?.value == null && own[at + 1]?.value == null).map(({ index }) => index);
}

/**
 * Formats an axis's ticks, all with as many decimals as the longest needs.
 * @param {number[]} values
 */
function ticks(values) {
  const decimals = Math.max(...values.map((value) => value.toFixed(9).replace(/0+$/, "").split(".")[1].length));
  return values.map((value) => (values.every((own) => own % 1000 === 0) ? compact.format(value) : fixed(value, decimals)));
}

/**
 * The range of the y axis. By itself, uPlot would show a flat line at 100 on an axis from 0 to 200.
 * @type {uPlot.Range.Function}
 */
function span(_, least, most) {
  const margin = least === most ? Math.abs(most) / 100 || 1 : 0;
  return uPlot.rangeNum(least === 0 ? 0 : least - margin, most + margin, 0.1, true);
}

/**
 * @param {uPlot} plot
 * @param {Row[]} episodes
 */
function shade({ bbox: { left, top, width, height }, ctx, valToPos }, episodes) {
  const x = (/** @type {string} */ time) => Math.min(Math.max(valToPos(Date.parse(time) / 1000, "x", true), left), left + width);
  const line = 14 * devicePixelRatio;
  ctx.save();
  Object.assign(ctx, { font: `${12 * devicePixelRatio}px system-ui`, textAlign: "left", textBaseline: "top" });
  for (const [index, { alert, started, ended }] of episodes.entries()) {
    ctx.fillStyle = colour("shade");
    ctx.fillRect(x(started), top, Math.max((ended ? x(ended) : left + width) - x(started), 2), height);
    ctx.fillStyle = colour("poor");
    ctx.fillText(alert, Math.min(x(started) + 3, left + width - ctx.measureText(alert).width), top + 2 + line * (index % 3));
  }
  ctx.restore();
}

/**
 * Draws the chart into `holder`, and returns a function that removes it.
 * @param {Chart} chart
 * @param {HTMLElement} holder
 */
function draw({ clock, range, label, lines, episodes = [], height = 170 }, holder) {
  const palette = colour("series").split(",");
  const axis = { stroke: colour("faint"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
  const tick = (/** @type {number} */ time) => (clock.show(time).endsWith("00:00") ? clock.day(time).slice(5) : clock.show(time).slice(11));
  const series = lines.map(({ name, role }, index) => ({
    label: name,
    class: role,
    stroke: role ? { before: colour("faint"), other: `${colour("faint")}66`, usual: colour("good"), limit: colour("poor") }[role] : palette[index % palette.length],
    dash: role === "before" || role === "limit" ? [4, 4] : undefined,
    width: role ? 1 : 2,
    // A value between two gaps has no line, so it gets a dot.
    points: { size: 5, filter: (/** @type {uPlot} */ plot, /** @type {number} */ own) => loners(plot.data[own]) },
    value: (/** @type {uPlot} */ _, /** @type {number | null} */ value) => number(value),
  }));
  const [usual, limit] = ["usual", "limit"].map((role) => 1 + lines.findIndex((line) => line.role === role));
  // uPlot fills from the first line down to the second, and only one of the two orders is that way up.
  const bands = usual && limit ? [[usual, limit], [limit, usual]].map(([one, other]) => ({ series: /** @type {[number, number]} */ ([one, other]), fill: colour("band") })) : [];
  /** @type {uPlot.Options} */
  const options = {
    width: holder.clientWidth,
    height,
    tzDate: (time) => uPlot.tzDate(new Date(time * 1000), clock.zone),
    cursor: { sync: { key: "time" }, y: false },
    scales: { x: { min: Date.parse(range.from) / 1000, max: Date.parse(range.to) / 1000 }, y: { range: span } },
    axes: [{ ...axis, size: 26, values: (_, times) => times.map((time) => tick(1000 * time)) }, { ...axis, size: 62, space: 20, values: (_, values) => ticks(values) }],
    series: [{ label: "Time", value: (_, time) => (time == null ? "–" : clock.show(time * 1000).slice(5)) }, ...series],
    bands,
    hooks: { drawClear: [(plot) => shade(plot, episodes)] },
  };
  const plot = new uPlot(options, uPlot.join(lines.map(withGaps)), holder);
  const shaded = episodes.map(({ alert, started }) => `, with ${alert} from ${clock.show(started)}`).join("");
  plot.over.setAttribute("role", "img");
  plot.over.setAttribute("aria-label", `${label} over time${shaded}`);
  const observer = new ResizeObserver(() => plot.setSize({ width: holder.clientWidth, height }));
  observer.observe(holder);
  return () => {
    observer.disconnect();
    // An empty holder would shorten the page for a moment, and so scroll it.
    holder.style.minHeight = `${holder.offsetHeight}px`;
    plot.destroy();
  };
}
