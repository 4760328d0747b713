// The scope that all cards share: a time range and values of attributes. The range follows the
// newest data until the user picks dates.

import { IN, attributesOf, changed, go } from "./address.js";
import { useQuery } from "./api.js";
import { select } from "./parts.js";
import { HOUR } from "./time.js";
import { html } from "./vendor/preact.js";

/** @typedef {Omit<import("./api.js").Context, "scope" | "due" | "dueUntil" | "scopeName">} Unscoped */

/**
 * A time without `hours` is a day that the server knows by that name.
 * @type {Record<string, {title: string, hours?: number}>}
 */
const TIMES = {
  day: { title: "Latest day", hours: 24 },
  yesterday: { title: "Yesterday" },
  "2d": { title: "Latest 2 days", hours: 48 },
  week: { title: "Latest week", hours: 7 * 24 },
  month: { title: "Latest 30 days", hours: 30 * 24 },
};

/** What an address loses when its scope changes, since it belonged to the old one. */
const OF_A_SCOPE = { since: null, hour: null, page: null };

/**
 * The scope that the address names. The server parses its times and checks its attributes.
 * @param {Unscoped} context
 * @returns {Partial<import("./api.js").Context> & {error?: string}}
 */
export function useScope(context) {
  const { site, params, clock } = context;
  const [time, attributes] = [TIMES[params.time ?? "day"], attributesOf(params)];
  const newest = (site.status.newest_data ?? site.now) / 1000;
  const named = time && !time.hours ? params.time : undefined;
  const from = params.from ?? params.to ?? named ?? clock.hour(newest - ((time?.hours ?? 1) - 1) * HOUR);
  const { rows, error } = useQuery(context, "range", { from, to: params.to ?? named ?? clock.hour(newest), ...attributes });
  if (!time) return { error: `There is no time \`${params.time}\`; use one of ${Object.keys(TIMES).join(", ")}` };
  if (!rows) return { error };
  const [{ first, last, first_due, last_due, due_until }] = rows;
  const times = `${clock.show(first)} to ${clock.show(Date.parse(last) + 1)}`;
  const places = Object.entries(attributes).map(([name, value]) => `${name.slice(IN.length)} ${value}`);
  const scopeName = [params.from || params.to ? times : `${time.title}, ${times}`, places.join(", ") || "whole network"].join(" · ");
  const dueUntil = params.to || named ? undefined : due_until;
  return { dueUntil, scope: { from: first, to: last, ...attributes }, due: first_due ? { from: first_due, to: last_due } : undefined, scopeName };
}

/**
 * The scope for KPIs. Hours that are not due would pass for missing, and would be compared with whole
 * ones of last week.
 * @param {import("./api.js").Context} context
 * @param {string} [every] the period of a point, if the figures are for a chart
 */
export function dueScope({ scope, due, clock }, every) {
  if (every === "15m") return scope;
  return { ...scope, ...due, ...(every === "day" && { from: clock.day((due ?? scope).from) }) };
}

/** @param {{context: Unscoped, scope?: {from: string, to: string}}} props */
export function ScopeBar({ context: { site, params, clock }, scope }) {
  const hasDates = Boolean(params.from || params.to);
  const days = scope ? { from: clock.day(scope.from), to: clock.day(scope.to) } : { from: params.from, to: params.to };
  const times = Object.entries(TIMES).map(([name, { title }]) => [name, title]);
  // Dates start from the days that are shown, so they can be picked only once those are known.
  if (scope || hasDates) times.push(["dates", "Dates…"]);
  const pick = (/** @type {string} */ time) => ({ ...OF_A_SCOPE, ...(time === "dates" ? { time: null, ...days } : { time, from: null, to: null }) });
  const date = (/** @type {string} */ label, /** @type {"from" | "to"} */ name) => {
    // A year that is still being typed is no date yet.
    const take = (/** @type {{target: HTMLInputElement}} */ { target }) => target.value > "1900" && go(changed({ ...OF_A_SCOPE, ...days, [name]: target.value }));
    return html`<label>${label}<input type="date" value=${/^\d{4}-\d\d-\d\d/.exec(params[name])?.[0] ?? (scope && days[name])} onChange=${take} /></label>`;
  };
  const names = new Set([...Object.keys(site.attributes), ...Object.keys(attributesOf(params)).map((name) => name.slice(IN.length))]);
  const attribute = (/** @type {string} */ name) =>
    select(name, [["", "All"], ...(site.attributes[name] ?? []).map((value) => [value])], params[IN + name], (value) => ({ ...OF_A_SCOPE, [IN + name]: value }));
  return html`<div class="tools scope" role="group" aria-label="Scope">
    ${select("Time", times, hasDates ? "dates" : (params.time ?? "day"), pick)}${hasDates && [date("From", "from"), date("To", "to")]}${[...names].map(attribute)}
  </div>`;
}
