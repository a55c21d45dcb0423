// What the views add in a report of `diff --html`: amounts before and after.

/** @typedef {{old: number, new: number, noise?: number | null}} Amounts */

const SIGNIFICANT_DIGITS = new Intl.NumberFormat("en-US", {
  maximumSignificantDigits: 4,
});

/**
 * @param {number} amount
 * @param {boolean} isCost Otherwise it is a count.
 * @returns {string}
 */
function formatAmount(amount, isCost = data.change.measure === "self_cost") {
  if (data.change.isDivided) {
    return SIGNIFICANT_DIGITS.format(amount);
  }
  return isCost ? formatCost(amount) : formatCount(amount);
}

/**
 * @param {number} growth
 * @returns {string} Its colour, by its share of the old total.
 */
function growthColor(growth) {
  return changeColor(growth / data.change.total?.old);
}

/**
 * @param {Amounts | undefined} amounts
 * @returns {Element | null}
 */
function growthBadge(amounts) {
  if (!amounts) {
    return null;
  }
  const growth = amounts.new - amounts.old;
  const text = `${growth < 0 ? "-" : "+"}${formatAmount(Math.abs(growth))}`;
  return html(
    "span",
    { class: "share", style: `background: ${growthColor(growth)}` },
    text,
  );
}

/** @returns {Element} */
function changeLegend() {
  const steps = [-1, -0.01, -0.0001, 0.0001, 0.01, 1].map((share) =>
    html(
      "span",
      { class: "share", style: `background: ${changeColor(share)}` },
      `${share > 0 ? "+" : ""}${100 * share}%`,
    ),
  );
  return html(
    "p",
    { class: "faint legend" },
    "Colour is the change, as a share of the old total: ",
    steps,
  );
}

/**
 * @param {RunFunction} owner
 * @returns {Element | null} How it changed, with its clones.
 */
function describeFunctionChange(owner) {
  const amounts = data.change?.functions.find(({ numbers }) =>
    numbers.includes(owner.number),
  );
  if (!amounts) {
    return null;
  }
  const others = amounts.numbers.length - 1;
  const sum = others > 0 ? `, with ${plural(others, "other")} of its name` : "";
  const course = `${formatAmount(amounts.old)} before, ${formatAmount(amounts.new)} now `;
  return html(
    "p",
    { id: "change" },
    `${labelAsWords(data.change.measure)}${sum}: ${course}`,
    growthBadge(amounts),
  );
}

/**
 * A line that costs nothing now has the number that it had in the old build.
 * @param {string} path
 * @returns {Map<number, Amounts>} The changes of the lines that still run.
 */
function lineChangesIn(path) {
  const lines = data.change?.lines.filter(
    (line) => line.path === path && line.new > 0,
  );
  return new Map(lines?.map((line) => [line.line, line]));
}
