// Turns numbers and labels into text and colours.

/** @typedef {number | null | undefined} Count An unknown count is not a 0. */

const GROUPED_DIGITS = new Intl.NumberFormat("en-US");

/**
 * @param {Count} value
 * @returns {string}
 */
function formatCount(value) {
  return value == null ? "?" : GROUPED_DIGITS.format(value);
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
  return `${((100 * part) / whole).toFixed(1)}%`;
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
  return label.replace("_", " ");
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
 * @param {number} heat From 0 for pale yellow to 1 for deep orange.
 * @returns {string}
 */
function heatColor(heat) {
  return `hsl(${46 - 32 * heat} 92% ${90 - 32 * heat}%)`;
}
