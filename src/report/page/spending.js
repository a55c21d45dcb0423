// The two things that lines and paths are charged with: cost, and waits.

/**
 * @typedef {object} Spending
 * @property {"cost" | "wait"} kind
 * @property {() => string} heading
 * @property {(amount: Count) => string} format
 * @property {() => Count} whole What shares are of.
 * @property {(share: number) => string} colorOf
 * @property {(line: SourceLine) => Count} ownOf
 * @property {(line: SourceLine) => [string, number] | null | undefined} calleeOf
 *   The library function that takes the most of that, and how much.
 */

/** @type {Spending} */
const COST = {
  kind: "cost",
  heading: costHeading,
  format: formatCost,
  whole: () => data.profile.wholeCost,
  colorOf: heatColor,
  ownOf: (line) => line.ownCost,
  calleeOf: (line) => line.spentIn,
};

/** @type {Spending} */
const WAIT = {
  kind: "wait",
  heading: () => "waiting",
  format: formatTime,
  whole: () => data.profile.wholeWait,
  colorOf: waitColor,
  ownOf: (line) => line.ownWait,
  calleeOf: (line) => line.waitedIn,
};

function hasWaits() {
  return data.profile.wholeWait != null;
}

function chosenSpending() {
  return hasWaits() && route.query.get("by") === "wait" ? WAIT : COST;
}

/** @returns {Element | null} */
function spendingSwitch() {
  /** @type {[string | null, string][]} */
  const choices = [
    [null, "On the CPU"],
    ["wait", "Waiting"],
  ];
  const resets = { zoom: null, page: null };
  return hasWaits() ? switchLinks("by", choices, resets) : null;
}

/**
 * @param {Count} amount
 * @param {Spending} spending
 */
function spentColor(amount, spending = COST) {
  return spending.colorOf((amount ?? 0) / (spending.whole() ?? 0));
}

/**
 * @param {Count} amount
 * @param {Spending} spending
 * @returns {Element | null} Its share of the whole, in its colour.
 */
function shareBadge(amount, spending = COST) {
  if (!isPositive(amount)) {
    return null;
  }
  const attributes = {
    class: `share ${spending.kind}`,
    style: `background: ${spentColor(amount, spending)}`,
    title: `${spending.heading()} ${spending.format(amount)}`,
  };
  return html("span", attributes, formatPercent(amount, spending.whole()));
}

/**
 * @param {Spending} spending
 * @returns {Element}
 */
function legend(spending = COST) {
  const steps = [];
  for (let decade = HEAT_DECADES; decade >= 0; decade--) {
    const style = `background: ${spending.colorOf(10 ** -decade)}`;
    steps.push(
      html("span", { class: "share", style }, `${100 / 10 ** decade}%`),
    );
  }
  const run = isPartChosen() ? "the chosen part" : "the whole run";
  const whole = spending === WAIT ? `the waiting in ${run}` : run;
  return html(
    "p",
    { class: "faint legend" },
    `Colour is the share of ${whole}: `,
    steps,
  );
}

/**
 * @param {SourceLine} line
 * @param {Spending} spending
 * @returns {string | null} The library function that takes the most of it.
 */
function describeCallee(line, spending) {
  const callee = spending.calleeOf(line);
  return callee
    ? `${formatPercent(callee[1], spending.ownOf(line))} in ${callee[0]}`
    : null;
}

/** @returns {Element} What a wait is, and which waits are on no line. */
function noteOnWaits() {
  const { waitForCpu, idleWait } = data.profile;
  const sentences = [
    "Waiting is time off the CPU, summed over threads.",
    isPositive(waitForCpu) &&
      `In ${formatTime(waitForCpu)} of it, a thread was ready and had no CPU.`,
    isPositive(idleWait) &&
      `Not counted: ${formatTime(idleWait)} in which idle threads waited for work.`,
  ];
  return note(sentences.filter(Boolean).join(" "));
}
