// The user's own lines, by what each costs or by how long it waits.

/** @returns {View} */
function ownLinesView() {
  const spending = chosenSpending();
  return {
    title: "Your lines",
    content: [
      hasWaits() ? html("div", { class: "controls" }, spendingSwitch()) : null,
      drawOwnLines(spending, null),
    ],
  };
}

/**
 * @param {Spending} spending
 * @param {number | null} most Null for all, in pages.
 * @returns {Children}
 */
function drawOwnLines(spending, most) {
  if (![...data.sources.values()].some((file) => file.isOwn)) {
    return noteWithoutLines();
  }
  if (partLacksStacks()) {
    return noStacksNote("The costs of your lines", "lines");
  }
  const paying = data.lines.filter((line) => isPositive(spending.ownOf(line)));
  const lines = ranked(paying.filter(passesFilter), spending.ownOf);
  const remarks =
    spending === WAIT
      ? [noteOnWaits()]
      : [
          note("A library call counts for the line that makes it."),
          ...caveatsOfRun(data.profile.lineCaveats),
        ];
  if (lines.length === 0) {
    const sentence =
      paying.length > 0
        ? `The choice of a binary hides ${plural(paying.length, "line")} of yours.`
        : `None of your lines was seen to ${spending === WAIT ? "wait" : "run"}.`;
    return [note(sentence), ...remarks];
  }
  return [...drawLineTable(lines, spending, most), ...remarks];
}

/**
 * @param {SourceLine[]} lines
 * @param {Spending} spending
 * @param {number | null} most
 * @returns {Element[]}
 */
function drawLineTable(lines, spending, most) {
  const columns = [
    numberColumn(spending.heading()),
    numberColumn("share"),
    textColumn("your line"),
    textColumn(""),
  ];
  /** @param {SourceLine} line */
  const cellsOf = (line) => {
    const callee = describeCallee(line, spending);
    return [
      spending.format(spending.ownOf(line)),
      shareBadge(spending.ownOf(line), spending),
      lineLink(line.path, line.line),
      [html("code", {}, line.text), callee == null ? null : note(callee)],
    ];
  };
  if (most == null) {
    return pagedTable(columns, lines, cellsOf);
  }
  const href = urlOf("own-lines", { by: spending === WAIT ? "wait" : null });
  const all = html("a", { href }, `All ${plural(lines.length, "line")}`);
  const table = drawTable(columns, lines.slice(0, most).map(cellsOf));
  return lines.length > most ? [table, note(all)] : [table];
}

/** @returns {Element} */
function noteWithoutLines() {
  if (data.files == null) {
    return missing(
      "The output folder has no costs of lines. Write it again:",
      "analyze BINARY -p PROFILE",
    );
  }
  return note(withCode(data.profile.whyNoLines));
}
