// The verdict on each indirect call and jump table.

const NO_BRANCHES =
  "These samples show no branches, so they cannot tell where indirect calls went.";

/** @returns {View} */
function promotionView() {
  const title = "Indirect calls";
  if (data.profile.hasPlainSamples) {
    return { title, content: [note(NO_BRANCHES)] };
  }
  const sites = data.sites.filter(passesFilter);
  return {
    title,
    content: [
      note(
        "To promote a call through a pointer is to test for its likely target, and to call that directly.",
      ),
      describePromotion(sites),
      pagedTable(siteColumns(), sites, siteCells),
    ],
  };
}

/**
 * @param {object[]} sites
 * @returns {Element}
 */
function describePromotion(sites) {
  const promoted = sites.filter((site) => site.madeDirect > 0);
  if (promoted.length === 0) {
    return note(
      `No call or jump through a pointer is worth making direct, of ${formatCount(sites.length)}.`,
    );
  }
  const madeDirect = sumOf(promoted, (site) => site.madeDirect);
  const share = formatPercent(
    madeDirect,
    sumOf(sites, (site) => site.transfers),
  );
  const transfers = countHeading(
    `${formatCount(madeDirect)} indirect calls and jumps`,
  );
  return html(
    "p",
    {},
    `Testing for the likely target at ${formatCount(promoted.length)} of ${plural(sites.length, "site")} makes ${transfers} direct, ${share} of all.`,
  );
}

/** @returns {TableColumn[]} */
function siteColumns() {
  return [
    numberColumn(countHeading("made direct")),
    numberColumn("of"),
    textColumn("site"),
    textColumn("targets"),
  ];
}

/**
 * @param {object} site
 * @returns {Children[]}
 */
function siteCells(site) {
  const verdict = site.madeDirect > 0 ? "promote" : "reject";
  const targets = site.targets.map(({ address, transfers, isPromoted }) =>
    html(
      "div",
      { class: isPromoted ? "promoted" : null },
      `${formatPercent(transfers, site.transfers)} `,
      placeLink(site.binary, parseAddress(address)),
    ),
  );
  if (site.unlistedTargets > 0) {
    targets.push(
      missing(
        `${formatCount(site.unlistedTargets)} more:`,
        `icp ${folderArguments(site.binary)} --json`,
      ),
    );
  }
  return [
    formatCount(site.madeDirect),
    formatCount(site.transfers),
    [
      siteLinks(site),
      note(`${verdict} ${labelAsWords(site.kind)}: ${site.explanation}`),
    ],
    targets,
  ];
}

/**
 * @param {object} site
 * @returns {Element} Its source line, and its instruction.
 */
function siteLinks({ binary, address, file, line }) {
  const at = parseAddress(address);
  const source = file == null ? [] : [lineLink(file, line, binary, at), " in "];
  return html("div", { class: "site" }, source, placeLink(binary, at));
}
