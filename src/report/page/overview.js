// The first view: what to change, and which of the user's lines cost and wait.

const OVERVIEW_ROWS = 10;
const OVERVIEW_WAITS = 5;
const OVERVIEW_SITES = 4;

/** @returns {View} */
function overview() {
  if (!data.profile.exists) {
    return functionsView();
  }
  const { mostlyWaits, hasPlainSamples, wholeWait } = data.profile;
  const lines = [
    section("Your costliest lines", drawOwnLines(COST, OVERVIEW_ROWS)),
    wholeWait > 0
      ? section("Where your lines wait", drawOwnLines(WAIT, OVERVIEW_WAITS))
      : null,
  ];
  const functions = section("Costliest functions", drawTopFunctions());
  const gains = [
    hasPlainSamples
      ? null
      : section("What direct calls would gain", drawPromotionGain()),
    section("What reordering the code would gain", drawLayoutGain()),
  ];
  return {
    title: "Where the cost is",
    subject: "overview",
    content: [
      html("p", { id: "facts" }, describeRun()),
      caveatsOfRun(data.profile.warnings),
      section("What to change", drawAdvice()),
      mostlyWaits ? lines.reverse() : lines,
      html("div", { class: "columns" }, functions, html("div", {}, gains)),
      data.binaries.length + data.elsewhere.length > 1
        ? section("Binaries", drawPlaces())
        : null,
    ],
  };
}

/** @returns {string} */
function describeRun() {
  const { unit, wholeCost, wholeWait, elapsed, narrowedBy } = data.profile;
  const whole = narrowedBy === "" ? "Whole run" : `What ${narrowedBy} leaves`;
  const what = unit === "nanoseconds" ? "on the CPU" : costHeading();
  const binary = chosenBinary();
  const inBinary = data.binaries[binary]?.cost;
  const isWhole = !isPartChosen() && narrowedBy === "";
  const facts = [
    elapsed != null && isWhole ? `${formatTime(elapsed)} elapsed` : null,
    `${formatCost(wholeCost)} ${what}`,
    hasWaits() ? `${formatTime(wholeWait)} of threads waiting` : null,
    describeEvidence(),
  ];
  const ofBinary =
    binary == null
      ? ""
      : ` Of the ${costHeading()}, ${binaryName(binary)} itself takes ${formatCost(inBinary)} (${formatShare(inBinary)}).`;
  return `${isPartChosen() ? "Chosen part" : whole}: ${joinFacts(facts)}.${ofBinary}`;
}

/** @returns {string} */
function describeEvidence() {
  const { samples: count, isEstimated } = data.profile;
  if (count != null) {
    return `estimated from ${plural(count, "sample")}`;
  }
  return isEstimated ? "estimated, not counted" : "counted exactly";
}

/** @returns {Children} */
function drawTopFunctions() {
  const functions = chosenFunctions().slice(0, OVERVIEW_ROWS);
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
    noStacksNote("Inclusive costs", "functions"),
    drawTable(columns, rows),
    note(html("a", { href: urlOf("functions") }, "All functions")),
    noteOnCosts(),
  ];
}

/** @returns {Children} */
function drawPromotionGain() {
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

/** @returns {Children} */
function drawLayoutGain() {
  if (!data.binaries.every((binary) => binary.layout)) {
    return missing(
      "This was not worked out. To see it:",
      "analyze BINARY -p PROFILE --tables all",
    );
  }
  const changes = [
    ["cache lines of hot code", ({ layout }) => layout.cacheLines],
    ["pages of hot code", ({ layout }) => layout.pages],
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
  const columns = ["before", "after", "change"].map(numberColumn);
  return [
    wholeRunNote("These gains"),
    drawTable([...columns, textColumn("")], rows),
  ];
}
