// Formats numbers and names for display.

const MOST_DECIMALS = 8;

/**
 * @param {number} value
 * @param {number} decimals
 */
export function fixed(value, decimals) {
  return value.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

/**
 * Returns a formatter with enough decimals to tell `values` apart from each other, and from 0 and
 * 100. So 99.996 is never shown as 100.00.
 * @param {(number | null | undefined)[]} values
 * @returns {(value: number | null | undefined) => string}
 */
export function apart(values) {
  const given = values.flatMap((value) => (value == null ? [] : [Number(value.toFixed(MOST_DECIMALS))]));
  const distinct = [...new Set([0, 100, ...given])];
  let decimals = given.every((value) => Number.isInteger(value) || Math.abs(value) >= 1000) ? 0 : 2;
  while (decimals < MOST_DECIMALS && new Set(distinct.map((value) => Number(value.toFixed(decimals)))).size < distinct.length) decimals += 1;
  return (value) => (value == null ? "–" : fixed(value, decimals));
}

/** @param {number | null | undefined} value */
export function number(value) {
  return apart([value])(value);
}

/** @param {number | null | undefined} share */
export function percent(share) {
  return share == null ? "–" : `${fixed(Math.floor(1000 * share + 1e-6) / 10, share === 1 ? 0 : 1)}%`;
}

/**
 * @param {number} count
 * @param {string} thing
 */
export function counted(count, thing) {
  return `${number(count)} ${thing}${count === 1 ? "" : "s"}`;
}

/** @param {import("./api.js").Kpi} kpi */
export function titleOf({ title, name }) {
  const words = name.split("_").map((word) => (/^(lte|nr|rrc|dl|ul|prb|cqi|qci)$/.test(word) ? word.toUpperCase() : word)).join(" ");
  return title ?? words[0].toUpperCase() + words.slice(1);
}

/**
 * Returns a function that drops the leading parts that all of `names` share. For example,
 * `Node=1,Cell=1` and `Node=1,Cell=2` become `Cell=1` and `Cell=2`.
 * @param {string[]} names
 */
export function shortener(names) {
  const parts = [...new Set(names)].map((name) => name.split(","));
  let shared = 0;
  while (parts.length > 0 && parts.every((own) => shared + 1 < own.length && own[shared] === parts[0][shared])) shared += 1;
  return (/** @type {string} */ name) => name.split(",").slice(shared).join(",");
}
