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
   * The first instant of a day or hour such as `2026-03-02` or `2026-03-02T09`.
   * @param {string} local
   */
  start(local) {
    const onTheClock = Date.parse(`${local.slice(0, 10)}T${local.slice(11, 13) || "00"}:00Z`);
    const offset = (/** @type {number} */ time) => Date.parse(`${this.show(time).replace(" ", "T")}Z`) - time;
    return onTheClock - offset(onTheClock - offset(onTheClock));
  }

  /**
   * From the start of `from` to the end of `to`.
   * @param {Record<string, string>} range
   * @returns {[number, number]}
   */
  span({ from, to }) {
    return [this.start(from), to.length > 10 ? this.start(to) + HOUR : this.start(addDays(to, 1))];
  }
}

/**
 * @param {string} day
 * @param {number} days
 */
export function addDays(day, days) {
  return new Date(Date.parse(day.slice(0, 10)) + days * 24 * HOUR).toISOString().slice(0, 10);
}
