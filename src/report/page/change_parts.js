// What the views add in a report of `diff --html`: amounts before and after.

/**
 * @typedef {object} Amounts
 * @property {number} old
 * @property {number} new
 * @property {number | null} noise What sampling alone may well cause.
 * @property {boolean} isChange Whether they differ by more than that.
 */

const SIGNIFICANT_DIGITS = new Intl.NumberFormat("en-US", {
  maximumSignificantDigits: 4,
});

/**
 * @param {string} measure
 * @returns {boolean} Otherwise it is a counter.
 */
function isCost(measure) {
  return measure.endsWith("_cost");
}

/**
 * @param {string} measure
 * @param {boolean} isOfWholeRun Its self and inclusive costs are the same.
 * @returns {string}
 */
function measureName(measure, isOfWholeRun = false) {
  if (!isCost(measure)) {
    return countHeading(labelAsWords(measure));
  }
  const isCounted = data.profile.unit === "instructions";
  const cost = isCounted ? `cost in ${costHeading()}` : costHeading();
  return isOfWholeRun ? cost : `${measure.replace("_cost", "")} ${cost}`;
}

/**
 * @param {number} amount
 * @param {string} measure
 * @returns {string}
 */
function formatAmount(amount, measure = "self_cost") {
  switch (data.change.divisor) {
    case "run":
      return `${SIGNIFICANT_DIGITS.format(100 * amount)}%`;
    case "calls":
      return SIGNIFICANT_DIGITS.format(amount);
    default:
      return isCost(measure) ? formatCost(amount) : formatCount(amount);
  }
}

/**
 * @param {Amounts[]} parts Of samples that are independent of each other.
 * @returns {Amounts}
 */
function sumAmounts(parts) {
  const old = sumOf(parts, (one) => one.old);
  const now = sumOf(parts, (one) => one.new);
  const noise = Math.sqrt(sumOf(parts, (one) => (one.noise ?? 0) ** 2));
  return { old, new: now, noise, isChange: Math.abs(now - old) > noise };
}

/**
 * @param {Amounts} amounts
 * @returns {string} The change in percent, with its noise.
 */
function formatGrowth({ old, new: now, noise }) {
  if (old === 0) {
    return "new";
  }
  const margin = noise ? ` ± ${formatPercent(noise, old)}` : "";
  return formatChange(old, now) + margin;
}

/**
 * @param {Amounts} amounts
 * @param {string} [measure]
 * @returns {string}
 */
function describeAmounts(amounts, measure) {
  const [old, now] = [amounts.old, amounts.new].map((amount) =>
    formatAmount(amount, measure),
  );
  const course = `${old} before, ${now} now`;
  return amounts.isChange ? `${course} (${formatGrowth(amounts)})` : course;
}

/**
 * @param {Amounts} amounts
 * @returns {string} The colour of their change, by its share of the old total.
 */
function growthColor({ old, new: now, isChange }) {
  return changeColor(isChange ? (now - old) / data.change.total?.old : 0);
}

/**
 * @param {Amounts | undefined} amounts
 * @param {string} [measure]
 * @returns {Element | null}
 */
function growthBadge(amounts, measure) {
  if (!amounts) {
    return null;
  }
  const growth = amounts.new - amounts.old;
  const text = `${growth < 0 ? "-" : "+"}${formatAmount(Math.abs(growth), measure)}`;
  const style = `background: ${growthColor(amounts)}`;
  return html("span", { class: "share growth", style }, text);
}

/** @returns {Child[]} That the filters do not hold for a change. */
function notesOnChange() {
  const isOfChosen = chosenBinary() === data.change.binary;
  return [
    wholeRunNote("Changes"),
    isOfChosen ? null : allBinariesNote("Changes"),
  ];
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
  const { change } = data;
  if (!change || (change.binary ?? owner.binary) !== owner.binary) {
    return null;
  }
  const lines = change.byFunction.flatMap(({ measure, changes }) => {
    const amounts = changes.find(({ numbers }) =>
      numbers.includes(owner.number),
    );
    if (!amounts) {
      return [];
    }
    const name = capitalized(measureName(measure));
    if (!amounts.isKnown) {
      return note(`${name}: known in only one of the builds.`);
    }
    const others = amounts.numbers.length - 1;
    const sum =
      others > 0 ? `, with ${plural(others, "other")} of its name` : "";
    return html(
      "p",
      {},
      `${name}${sum}: `,
      `${describeAmounts(amounts, measure)} `,
      growthBadge(amounts, measure),
    );
  });
  return html(
    "div",
    { id: "function-change" },
    wholeRunNote("Changes"),
    lines.length > 0 ? lines : note(`${noChange()}.`),
  );
}

/** @returns {string} */
function noChange() {
  return data.change.total?.noise == null
    ? "No change"
    : "No change beyond the noise";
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
