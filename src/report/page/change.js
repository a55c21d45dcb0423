// The first view of `diff --html`: the verdict, and the lines and functions that
// account for the change. It lists only what changed by more than the noise.

/** @returns {View} */
function changeView() {
  const { baseline, scope, remarks, gates, totals, verdict } = data.change;
  const { lines, functions } = data.change;
  const others = totals.filter(({ measure }) => measure !== verdict?.measure);
  return {
    title: data.change.waitVerdict ?? describeVerdict(verdict),
    content: [
      gates.map(drawGate),
      verdict ? drawVerdict(verdict) : null,
      note(joinFacts([`From ${baseline} to ${data.folder}`, ...scope])),
      notesOnChange(),
      warnings(remarks),
      drawChanges({
        name: "lines",
        title: "Your lines",
        items: lines,
        measure: "self_cost",
        heading: "your line",
        cellOf: lineCell,
      }),
      drawChanges({
        name: "functions",
        title: `Functions, by ${measureName(functions.measure)}`,
        items: functions.changes.filter(({ isKnown }) => isKnown),
        measure: functions.measure,
        heading: "function",
        cellOf: functionCell,
      }),
      lines.length + functions.changes.length > 0 ? changeLegend() : null,
      others.length > 0 && !route.query.has("all")
        ? section("Other totals that changed", drawTotals(others))
        : null,
    ],
  };
}

/**
 * @param {string} measure
 * @returns {string}
 */
function totalName(measure) {
  return measureName(measure, data.change.isOfWholeRun);
}

/**
 * @param {(Amounts & {measure: string}) | null} verdict
 * @returns {string}
 */
function describeVerdict(verdict) {
  if (!verdict) {
    return "These runs cannot be compared";
  }
  const { measure, old, new: now, isChange } = verdict;
  if (!isChange) {
    return `${noChange()} in total`;
  }
  const name = capitalized(totalName(measure));
  if (old === 0) {
    return `${name} rose from nothing`;
  }
  const percent = formatPercent(Math.abs(now - old), old);
  const size = percent === "0.0%" ? "less than 0.1%" : percent;
  return `${name} ${now > old ? "rose" : "fell"} by ${size}`;
}

/**
 * @param {Amounts & {measure: string}} verdict
 * @returns {Element}
 */
function drawVerdict(verdict) {
  const { measure, noise, isChange } = verdict;
  const margin =
    noise && !isChange
      ? ` Sampling alone may well cause a difference of ${formatAmount(noise, measure)}.`
      : "";
  return html(
    "p",
    { id: "verdict" },
    `${capitalized(totalName(measure))}: ${describeAmounts(verdict, measure)}.${margin}`,
  );
}

/**
 * @param {{measure: string, limit: number, outcome: string}} gate
 * @returns {Element}
 */
function drawGate({ measure, limit, outcome }) {
  const verb = outcome === "not_judged" ? "could not be judged" : outcome;
  return html(
    "p",
    { class: `gate ${outcome}` },
    `The gate on ${measure} ${verb}: its limit is ${limit}%.`,
  );
}

/**
 * @param {object} list
 * @param {string} list.name What the URL calls it when it is shown alone and whole.
 * @param {string} list.title
 * @param {Amounts[]} list.items
 * @param {string} list.measure
 * @param {string} list.heading
 * @param {(item: object) => Children} list.cellOf
 * @returns {Element | null}
 */
function drawChanges({ name, title, items, measure, heading, cellOf }) {
  if (items.length === 0 || (route.query.get("all") ?? name) !== name) {
    return null;
  }
  const columns = [
    ...["before", "now", "change", ""].map(numberColumn),
    textColumn(heading),
  ];
  const cellsOf = (item) => [
    formatAmount(item.old, measure),
    formatAmount(item.new, measure),
    growthBadge(item, measure),
    formatGrowth(item),
    cellOf(item),
  ];
  if (route.query.has("all") || items.length <= OVERVIEW_ROWS) {
    return section(title, pagedTable(columns, items, cellsOf));
  }
  const all = html(
    "a",
    { href: urlWith({ all: name }) },
    `All ${formatCount(items.length)}`,
  );
  return section(
    title,
    drawTable(columns, items.slice(0, OVERVIEW_ROWS).map(cellsOf)),
    note(all),
  );
}

/**
 * @param {object} line
 * @returns {Children}
 */
function lineCell(line) {
  const old = `${shortPath(line.path)}:${line.line ?? "?"} (before)`;
  return [
    line.new > 0 ? lineLink(line.path, line.line) : old,
    " ",
    html("code", {}, line.text),
  ];
}

/**
 * @param {Amounts & {name: string, numbers: number[]}} changed
 * @returns {Children} A link to it, and to each of its clones.
 */
function functionCell({ name, numbers, new: now }) {
  if (numbers.length === 0) {
    return functionLink(now > 0 ? name : `${name} (no longer runs)`);
  }
  return numbers.map((number) =>
    html("div", {}, functionLink(data.functions[number])),
  );
}

/**
 * @param {(Amounts & {measure: string})[]} totals
 * @returns {Element}
 */
function drawTotals(totals) {
  const rows = totals.map((total) => [
    formatAmount(total.old, total.measure),
    formatAmount(total.new, total.measure),
    formatGrowth(total),
    totalName(total.measure),
  ]);
  return drawTable(
    [...["before", "now", "change"].map(numberColumn), textColumn("total")],
    rows,
  );
}
