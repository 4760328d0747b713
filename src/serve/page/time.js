// Times as the clocks of the spec's zone show them, wherever the browser is.

export const HOUR = 3_600_000;

export class Clock {
  /** @param {string} zone */
  constructor(zone) {
    this.zone = zone;
    // Swedish writes dates as ISO 8601 does.
    this.format = new Intl.DateTimeFormat("sv-SE", { timeZone: zone, dateStyle: "short", timeStyle: "short" });
  }

  /** @param {string | number | null} time */
  show(time) {
    return time == null ? "" : this.format.format(new Date(time));
  }

  /** @param {string | number} time */
  day(time) {
    return this.show(time).slice(0, 10);
  }

  /**
   * Such as `2026-03-02T09`, as the API and the command line take an hour.
   * @param {string | number} time
   */
  hour(time) {
    return this.show(time).slice(0, 13).replace(" ", "T");
  }
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const hours = milliseconds / HOUR;
  if (hours < 2) return `${Math.max(Math.round(60 * hours), 0)} minutes`;
  return hours < 72 ? `${Math.floor(hours)} hours` : `${Math.floor(hours / 24)} days`;
}

/**
 * The period of one point in a chart of this range: its name in the API, and its seconds.
 * @param {{from: string, to: string}} range
 * @param {string | undefined} every
 */
export function grain({ from, to }, every) {
  const name = every ?? (Date.parse(to) - Date.parse(from) > 15 * 24 * HOUR ? "day" : "hour");
  return { every: name, seconds: { "15m": 900, day: 86_400 }[name] ?? 3600 };
}
