// Turns numbers and labels into text and colours.

/** @typedef {number | null | undefined} Count An unknown count is not a 0. */

const GROUPED_DIGITS = new Intl.NumberFormat("en-US");
const ONE_DECIMAL = new Intl.NumberFormat("en-US", {
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
});

/**
 * @param {Count} value
 * @returns {string}
 */
function formatCount(value) {
  return value == null ? "?" : GROUPED_DIGITS.format(value);
}

/**
 * @param {Count} nanoseconds
 * @returns {string}
 */
function formatTime(nanoseconds) {
  if (nanoseconds == null) {
    return "?";
  }
  return nanoseconds < 1e9
    ? `${(nanoseconds / 1e6).toFixed(2)} ms`
    : `${(nanoseconds / 1e9).toFixed(3)} s`;
}

/**
 * @param {Count} part
 * @param {Count} whole
 * @returns {string} Empty if either count is unknown, or the whole is 0.
 */
function formatPercent(part, whole) {
  if (part == null || !isPositive(whole)) {
    return "";
  }
  return `${ONE_DECIMAL.format((100 * part) / whole)}%`;
}

/**
 * @param {Count} count
 * @returns {count is number}
 */
function isPositive(count) {
  return count != null && count > 0;
}

/**
 * @param {string} label A label from a table, such as `indirect_calls`.
 * @returns {string}
 */
function labelAsWords(label) {
  return label.replaceAll("_", " ");
}

/**
 * @param {string} text
 * @returns {string}
 */
function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * @param {string} path
 * @returns {string}
 */
function fileName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * Joins the facts that are not null or empty into one line.
 * @param {(string | null)[]} facts
 * @returns {string}
 */
function joinFacts(facts) {
  return facts.filter(Boolean).join(" · ");
}

/**
 * @param {Count} before
 * @param {Count} after
 * @returns {string}
 */
function formatChange(before, after) {
  if (after == null || !isPositive(before)) {
    return "";
  }
  return (after > before ? "+" : "") + formatPercent(after - before, before);
}

/**
 * @param {number} count
 * @param {string} noun
 * @returns {string}
 */
function plural(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Count} amountOf
 * @returns {number}
 */
function sumOf(items, amountOf) {
  return items.reduce((sum, item) => sum + (amountOf(item) ?? 0), 0);
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Count} amountOf
 * @returns {Count} Their sum, unless a part of it is unknown.
 */
function knownSum(items, amountOf) {
  const isKnown = items.every((item) => amountOf(item) != null);
  return isKnown ? sumOf(items, amountOf) : null;
}

/**
 * A sorted copy, with the greatest first and the unknown last.
 * @template T
 * @param {Iterable<T>} items
 * @param {(item: T) => Count} amountOf
 * @returns {T[]}
 */
function ranked(items, amountOf) {
  return [...items].sort(
    (left, right) => (amountOf(right) ?? -1) - (amountOf(left) ?? -1),
  );
}

/** The powers of ten below the whole run that colours tell apart. */
const HEAT_DECADES = 4;

/**
 * The one scale of all costs, from pale yellow to deep orange.
 * @param {number} share A self cost's share of the whole run, 0 to 1.
 * @returns {string}
 */
function heatColor(share) {
  if (!(share > 0)) {
    return "var(--idle)";
  }
  const heat = heatOf(share);
  return `hsl(${52 - 42 * heat} 95% ${88 - 26 * heat}%)`;
}

/**
 * @param {number} share A wait's share of all waits, 0 to 1.
 * @returns {string} From pale to deep green, so as not to be taken for a cost.
 */
function waitColor(share) {
  return share > 0 ? `hsl(170 55% ${90 - 34 * heatOf(share)}%)` : "var(--idle)";
}

/**
 * @param {number} share A change's share of the old total.
 * @returns {string} Red for a rise, and blue for a fall.
 */
function changeColor(share) {
  if (!share) {
    return "var(--idle)";
  }
  return `hsl(${share > 0 ? 0 : 210} 90% ${92 - 26 * heatOf(Math.abs(share))}%)`;
}

/**
 * @param {number} share Above 0.
 * @returns {number} From 0 to 1, by its logarithm.
 */
function heatOf(share) {
  return Math.min(1, Math.max(0, 1 + Math.log10(share) / HEAT_DECADES));
}
