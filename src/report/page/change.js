// The first view of `diff --html`: the totals, and the lines and functions that
// account for the change.

/** @returns {View} */
function changeView() {
  const { baseline, scope, remarks, lines, functions } = data.change;
  const tables = new Map([
    [
      "lines",
      [
        "Your lines, by the change in their own cost",
        lines,
        "your line",
        lineCell,
      ],
    ],
    [
      "functions",
      [
        `Functions, by the change in ${labelAsWords(data.change.measure)}`,
        functions,
        "function",
        functionCell,
      ],
    ],
  ]);
  const drawn = [];
  for (const [name, [title, items, heading, cellOf]] of tables) {
    if (!route.query.has("all") || route.query.get("all") === name) {
      drawn.push(section(title, drawChanges(name, items, heading, cellOf)));
    }
  }
  return {
    title: "What changed",
    ignoresFilter: true,
    content: [
      note(joinFacts([`From ${baseline} to ${data.folder}`, ...scope])),
      warnings(remarks),
      drawTotals(data.change.totals.slice(0, 1)),
      drawn,
      changeLegend(),
      section("All totals", drawTotals(data.change.totals)),
    ],
  };
}

/**
 * @param {string} name What the URL calls the table when it is shown whole.
 * @param {Amounts[]} items
 * @param {string} heading
 * @param {(item: object) => Children} cellOf
 * @returns {Children}
 */
function drawChanges(name, items, heading, cellOf) {
  if (items.length === 0) {
    return note("None is seen to change.");
  }
  const columns = [
    ...["before", "now", "change"].map(numberColumn),
    textColumn(heading),
  ];
  const cellsOf = (item) => [
    formatAmount(item.old),
    formatAmount(item.new),
    growthBadge(item),
    cellOf(item),
  ];
  if (route.query.has("all") || items.length <= OVERVIEW_ROWS) {
    return pagedTable(columns, items, cellsOf);
  }
  const all = html(
    "a",
    { href: urlWith({ all: name }) },
    `All ${formatCount(items.length)}`,
  );
  return [
    drawTable(columns, items.slice(0, OVERVIEW_ROWS).map(cellsOf)),
    note(all),
  ];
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
 * @param {{name: string, numbers: number[]}} changed
 * @returns {Children} A link to it, and to each of its clones.
 */
function functionCell({ name, numbers }) {
  if (numbers.length === 0) {
    return functionLink(`${name} (no longer runs)`);
  }
  return numbers.map((number) =>
    html("div", {}, functionLink(data.functions[number])),
  );
}

/**
 * @param {[string, Amounts][]} totals
 * @returns {Element}
 */
function drawTotals(totals) {
  const rows = totals.map(([label, amounts]) => {
    const isCost = label.endsWith("_cost");
    const noise =
      amounts.noise == null
        ? ""
        : ` ± ${formatPercent(amounts.noise, amounts.old)}`;
    return [
      formatAmount(amounts.old, isCost),
      formatAmount(amounts.new, isCost),
      formatChange(amounts.old, amounts.new) + noise,
      isCost
        ? `${labelAsWords(label)}, in ${costHeading()}`
        : countHeading(label),
    ];
  });
  return drawTable(
    [...["before", "now", "change"].map(numberColumn), textColumn("total")],
    rows,
  );
}
