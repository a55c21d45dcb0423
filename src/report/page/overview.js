// The first view: the costliest own lines, and what would make the program faster.

const OVERVIEW_ROWS = 10;
const OVERVIEW_SITES = 4;

/** @returns {View} */
function overview() {
  if (!data.profile.exists) {
    return functionsView();
  }
  const verb = data.profile.isEstimated ? "were seen" : "ran";
  const functions = `${formatCount(data.functionsRun)} of ${plural(data.functionsTotal, "function")} ${verb}`;
  return {
    title: "Where the cost is",
    content: [
      note(
        joinFacts([
          `Whole run: ${costHeading()} ${formatCost(data.profile.wholeCost)}`,
          functions,
          data.profile.description[0],
        ]),
      ),
      warnings(data.profile.warnings),
      section("Your costliest lines", drawOwnLines()),
      html(
        "div",
        { class: "columns" },
        section("Costliest functions", drawTopFunctions()),
        html(
          "div",
          {},
          section("What promotion would gain", drawPromotionGain()),
          section("What layout would gain", drawLayoutGain()),
        ),
      ),
      data.binaries.length + data.elsewhere.length > 1
        ? section("Binaries", drawPlaces())
        : null,
    ],
  };
}

/** @returns {Children} */
function drawOwnLines() {
  const all = [...data.sources.values()].flatMap((file) => file.lines);
  if (!all.some((line) => line.ownCost > 0)) {
    return noteWithoutLines();
  }
  const lines = ranked(
    all.filter((line) => line.ownCost > 0 && passesFilter(line)),
    (line) => line.ownCost,
  );
  if (lines.length === 0) {
    return note("None of your lines is in the chosen binary.");
  }
  const rows = lines
    .slice(0, OVERVIEW_ROWS)
    .map((line) => [
      formatCost(line.ownCost),
      shareBadge(line.ownCost),
      lineLink(line.path, line.line),
      [
        html("code", {}, line.text),
        line.spentIn ? note(describeSpending(line)) : null,
      ],
    ]);
  const columns = [
    numberColumn(costHeading()),
    numberColumn("share"),
    textColumn("your line"),
    textColumn(""),
  ];
  const more = note(
    "Library calls count for the line that makes them. ",
    html("a", { href: urlOf("source") }, "All files"),
  );
  return [
    drawTable(columns, rows),
    more,
    ...warnings(data.profile.lineCaveats),
  ];
}

/** @returns {Children} */
function drawTopFunctions() {
  const functions = data.functions.filter(passesFilter).slice(0, OVERVIEW_ROWS);
  const rows = functions.map((entry) => [
    shareBadge(entry.selfCost),
    formatShare(entry.inclusiveCost),
    functionLink(entry),
  ]);
  const columns = [
    numberColumn("self"),
    numberColumn(inclusiveHeading()),
    textColumn("function"),
  ];
  return [
    drawTable(columns, rows),
    note(html("a", { href: urlOf("functions") }, "All functions")),
  ];
}

/** @returns {Children} */
function drawPromotionGain() {
  if (data.profile.hasPlainSamples) {
    return note(NO_BRANCHES);
  }
  const sites = data.sites.filter(passesFilter);
  const best = sites
    .slice(0, OVERVIEW_SITES)
    .filter((site) => site.madeDirect > 0);
  const rows = best.map((site) => [
    formatCount(site.madeDirect),
    siteLinks(site),
  ]);
  return [
    describePromotion(sites),
    rows.length > 0
      ? drawTable(
          [numberColumn(countHeading("made direct")), textColumn("site")],
          rows,
        )
      : null,
    note(html("a", { href: urlOf("promotion") }, "All sites")),
  ];
}

/** @returns {Element} */
function drawLayoutGain() {
  if (!data.binaries.every((binary) => binary.layout)) {
    return missing(
      "The output folder has no tables of layout.",
      "analyze BINARY -p PROFILE --tables all",
    );
  }
  const changes = [
    ["hot cache lines", ({ layout }) => layout.cacheLines],
    ["hot pages", ({ layout }) => layout.pages],
  ];
  if (!data.profile.hasPlainSamples) {
    const taken = ({ counters, layout }) => ({
      before: counters.branches_taken,
      after: layout.after.branches_taken,
    });
    changes.unshift([countHeading("taken branches"), taken]);
  }
  const rows = changes.map(([label, changeOf]) => {
    const before = totalOf((binary) => changeOf(binary).before);
    const after = totalOf((binary) => changeOf(binary).after);
    return [
      formatCount(before),
      formatCount(after),
      formatChange(before, after),
      label,
    ];
  });
  return drawTable(
    [...["before", "after", "change"].map(numberColumn), textColumn("")],
    rows,
  );
}
