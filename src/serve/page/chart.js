// Lines over time. A sample that is missing is a gap, and never a zero.

import { h, number } from "./dom.js";

/** @typedef {import("./api.js").Row} Row */
/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {string | null} unit
 * @property {string | null} [about]
 * @property {Row[]} rows each with `ts`
 * @property {(row: Row) => [string, number | null][]} points the name of each line, and its value in the row
 * @property {(row: Row) => number} seconds how long the row's value stands for
 * @property {Row[]} [episodes] shaded from `started` to `ended`
 * @property {number} [height]
 */

const MOST_LINES = 24;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

/** @param {string} name */
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** @param {Chart} chart */
function lines({ rows, points, seconds }) {
  /** @type {Map<string, Map<number, number | null>>} */
  const byName = new Map();
  for (const row of rows) {
    const start = Date.parse(row.ts) / 1000;
    for (const [name, value] of points(row)) {
      const line = byName.get(name) ?? new Map();
      // The line breaks at the sample's end, unless the next sample starts there.
      byName.set(name, line.set(start, value).set(start + seconds(row), null));
    }
  }
  return [...byName].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
}

/**
 * @param {uPlot} plot
 * @param {Row[]} episodes
 */
function shade(plot, episodes) {
  const { left, top, width, height } = plot.bbox;
  const x = (/** @type {string} */ time) => Math.min(Math.max(plot.valToPos(Date.parse(time) / 1000, "x", true), left), left + width);
  plot.ctx.save();
  plot.ctx.fillStyle = colour("shade");
  for (const { started, ended } of episodes) plot.ctx.fillRect(x(started), top, Math.max((ended ? x(ended) : left + width) - x(started), 2), height);
  plot.ctx.restore();
}

/**
 * @param {import("./api.js").Context} context
 * @param {Chart} chart
 */
export function chart({ clock, params }, chart) {
  const [all, palette] = [lines(chart), colour("series").split(",")];
  const shown = all.slice(0, MOST_LINES);
  const about = [chart.about, all.length > shown.length && `the first ${MOST_LINES} of ${all.length} lines`].filter(Boolean).join("; ");
  const figure = h("figure", {}, h("figcaption", {}, chart.title, h("small", {}, about)));
  if (!shown.some(([, line]) => [...line.values()].some((value) => value !== null))) {
    figure.append(h("p", { class: "faint" }, "No data in this range."));
    return figure;
  }
  const sorted = shown.map(([, line]) => [...line].sort(([a], [b]) => a - b));
  const data = uPlot.join(sorted.map((line) => [line.map(([time]) => time), line.map(([, value]) => value)]));
  const [first, end] = clock.span(params).map((time) => time / 1000);
  const axis = { stroke: () => colour("faint"), grid: { stroke: () => colour("line"), width: 1 }, ticks: { show: false } };
  const tick = (/** @type {number} */ time) => (clock.show(time * 1000).endsWith("00:00") ? clock.day(time * 1000).slice(5) : clock.show(time * 1000).slice(11));
  /** @type {uPlot.Options} */
  const options = {
    width: 300,
    height: chart.height ?? 170,
    tzDate: (time) => uPlot.tzDate(new Date(time * 1000), clock.zone),
    scales: { x: { min: first, max: end } },
    axes: [
      { ...axis, size: 26, values: (_, times) => times.map(tick) },
      { ...axis, label: chart.unit ?? "no unit", labelSize: 16, labelFont: "12px system-ui", size: 60, values: (_, values) => values.map(short.format) },
    ],
    series: [
      { label: "Time", value: (_, time) => (time == null ? "–" : clock.show(time * 1000)) },
      ...shown.map(([label], index) => ({
        label,
        stroke: palette[index % palette.length],
        width: 1.5,
        // A value between two gaps has no line, so it gets a dot.
        points: { size: 5, filter: (/** @type {uPlot} */ plot, /** @type {number} */ series) => loners(plot.data[series]) },
        value: (/** @type {uPlot} */ _, /** @type {number | null} */ value) => number(value),
      })),
    ],
    hooks: { drawClear: [(plot) => shade(plot, chart.episodes ?? [])] },
  };
  const plot = new uPlot(options, data, figure);
  plot.over.setAttribute("role", "img");
  plot.over.setAttribute("aria-label", `${chart.title} over time; the CSV download has its values`);
  const observer = new ResizeObserver(() => {
    if (figure.isConnected) return plot.setSize({ width: figure.clientWidth, height: plot.height });
    observer.disconnect();
    plot.destroy();
  });
  observer.observe(figure);
  return figure;
}

/** @param {ArrayLike<number | null | undefined>} values */
function loners(values) {
  // A line has no entry at the times that only other lines have.
  const own = Array.from(values, (value, index) => ({ value, index })).filter(({ value }) => value !== undefined);
  return own.filter(({ value }, at) => value !== null && own[at - 1]?.value == null && own[at + 1]?.value == null).map(({ index }) => index);
}
