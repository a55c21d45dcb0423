// Source files: the cost of each line, and the code of the chosen one beside it.

const HOT_LINES = 8;
/** How many functions have their code of a line shown. The others are links. */
const MAX_FUNCTIONS_OF_LINE = 12;

/** @returns {Promise<View>} */
async function sourceView() {
  const path = route.query.get("file");
  if (path == null) {
    return { title: "Source files", content: [listFiles()] };
  }
  const file = data.sources.get(path);
  const isOwn = file?.isOwn && !partLacksStacks();
  const passing = file?.lines.filter(passesFilter) ?? [];
  // A file of another binary was asked for by name, so the filter gives way.
  const isFiltered = passing.length > 0;
  const costs = costsByLine(isFiltered ? passing : (file?.lines ?? []), isOwn);
  const hottest = rankLines(costs, COST);
  const slowest = rankLines(costs, WAIT);
  const chosen = routeNumber("line") ?? hottest[0] ?? slowest[0] ?? 1;
  const texts = await loadSource(path);

  const lines = pane("lines", "Source", drawLines(path, texts, costs, chosen));
  const code = pane(
    "code",
    "Code",
    await drawCodeOfLine(path, chosen, isFiltered),
  );
  const kind = isOwn ? "with their library calls" : "by their own code";
  return {
    title: shortPath(path),
    subject: `source ${path}`,
    results: () => (route.query.has("line") ? chosenCode() : []),
    content: [
      note(path),
      texts ? null : noteWithoutText(path),
      texts && file.isChanged
        ? note("It is newer than the build, so the text may be of other lines.")
        : null,
      isFiltered
        ? null
        : allBinariesNote(
            "This file has no code in the chosen binary, so its figures",
          ),
      file?.isOwn ? noStacksNote("The costs of library calls", "lines") : null,
      lineChangesIn(path).size > 0 ? notesOnChange() : null,
      linkLines("Costliest lines:", hottest, costs, COST),
      linkLines("Longest waits:", slowest, costs, WAIT),
      html(
        "div",
        { class: "columns panes" },
        section(`Lines, ${kind}`, lines),
        section(
          `Code of line ${chosen}`,
          code,
          describeLine(costs.get(chosen)),
        ),
      ),
      legend(),
      slowest.length > 0 ? legend(WAIT) : null,
      caveatsOfRun(data.profile.lineCaveats),
    ],
  };
}

/**
 * @param {Map<number | null, LineCost>} costs
 * @param {Spending} spending
 * @returns {number[]} The lines that have any, the most first.
 */
function rankLines(costs, { kind }) {
  const amountOf = (line) => costs.get(line)[kind];
  const lines = [...costs.keys()].filter(
    (line) => line != null && amountOf(line) > 0,
  );
  return ranked(lines, amountOf);
}

/**
 * @param {string} label
 * @param {number[]} lines
 * @param {Map<number | null, LineCost>} costs
 * @param {Spending} spending
 * @returns {Element | null}
 */
function linkLines(label, lines, costs, { kind, whole }) {
  const links = lines.slice(0, HOT_LINES).map((line) => {
    const share = formatPercent(costs.get(line)[kind], whole());
    const attributes = { id: `${kind}-${line}`, href: urlWith(toLine(line)) };
    return html("a", attributes, `${line} (${share})`);
  });
  return links.length > 0
    ? html("p", { class: "controls" }, label, links)
    : null;
}

/**
 * @param {number} line
 * @returns {Query} What changes when it is chosen.
 */
function toLine(line) {
  return { line, binary: null, at: null };
}

/** @returns {Children} */
function listFiles() {
  if (data.sources.size === 0) {
    return noteWithoutLines();
  }
  const files = [];
  for (const [path, { lines }] of data.sources) {
    const passing = lines.filter(passesFilter);
    const [self, own, wait, inclusive] = [
      "selfCost",
      "ownCost",
      "ownWait",
      "inclusiveCost",
    ].map((field) => sumOf(passing, (line) => line[field]));
    const isSeen = !isPartChosen() || self + wait + inclusive > 0;
    if (passing.length > 0 && isSeen) {
      files.push({ path, self, own, wait });
    }
  }
  const columns = [
    numberColumn("your lines"),
    ...(hasWaits() ? [numberColumn("waiting")] : []),
    numberColumn(`self ${costHeading()}`),
    numberColumn("self"),
    textColumn("file"),
  ];
  const sorted = ranked(
    ranked(files, (file) => file.self),
    (file) => file.own,
  );
  const table = pagedTable(columns, sorted, ({ path, self, own, wait }) => [
    partLacksStacks() ? "?" : shareBadge(own),
    ...(hasWaits() ? [shareBadge(wait, WAIT)] : []),
    formatCost(self),
    formatShare(self),
    html("a", { href: urlOf("source", { file: path }) }, path),
  ]);
  return [
    noStacksNote("The costs of your lines", "lines"),
    ...table,
    note(
      "Your lines count with their library calls. Self is what a file's own code takes.",
    ),
  ];
}

/**
 * @param {string} path
 * @returns {Element}
 */
function noteWithoutText(path) {
  if (!data.sources.has(path)) {
    return note("No line of such a file cost anything in this run.");
  }
  if (data.sources.get(path).hasText) {
    return missing(
      "Its text was left out to fit --max-size.",
      `lines ${data.folder} --top 0`,
    );
  }
  if (data.sources.get(path).isChanged) {
    return note("It has changed since the build, so its text is left out.");
  }
  return note(
    "The output folder has no text of it, so only lines that cost something are listed.",
  );
}

/**
 * @typedef {object} LineCost
 * @property {number} cost
 * @property {number} wait
 * @property {SourceLine[]} lines The line in each binary.
 */

/**
 * @param {SourceLine[]} ofFile
 * @param {boolean} isOwn Whether to take own costs, and not self costs.
 * @returns {Map<number | null, LineCost>}
 */
function costsByLine(ofFile, isOwn) {
  const costs = new Map();
  for (const [number, lines] of Map.groupBy(ofFile, ({ line }) => line)) {
    costs.set(number, {
      cost: sumOf(lines, (line) => (isOwn ? line.ownCost : line.selfCost)),
      wait: sumOf(lines, (line) => line.ownWait),
      lines,
    });
  }
  return costs;
}

/**
 * @param {string} path
 * @param {string[] | null} texts
 * @param {Map<number | null, LineCost>} costs
 * @param {number} chosen
 * @returns {Element}
 */
function drawLines(path, texts, costs, chosen) {
  const known = texts ? texts.map((_, index) => index + 1) : costs.keys();
  const numbers = [...new Set([...known, chosen])].filter(
    (line) => line != null,
  );
  numbers.sort((left, right) => left - right);
  const [start, end] = stretchAround(numbers.indexOf(chosen), numbers.length);
  const changes = lineChangesIn(path);
  const findings = findingsByLine(path);
  const badgeCell = (line) =>
    html(
      "td",
      { class: "badges" },
      growthBadge(changes.get(line)),
      shareBadge(costs.get(line)?.wait, WAIT),
      shareBadge(costs.get(line)?.cost),
    );

  const rows = [];
  if (start > 0) {
    rows.push(linkRow(toLine(numbers[start - 1]), "Earlier lines"));
  }
  for (const line of numbers.slice(start, end)) {
    const link = { id: `line-${line}`, href: urlWith(toLine(line)) };
    const text = texts?.[line - 1] ?? costs.get(line)?.lines[0].text ?? "";
    rows.push(
      html(
        "tr",
        { class: line === chosen ? "chosen" : null },
        badgeCell(line),
        html("td", {}, html("a", link, String(line))),
        html("td", { class: "text" }, text),
      ),
    );
    if (findings.has(line)) {
      const cell = wideCell(drawFindings(findings.get(line), true));
      rows.push(html("tr", { class: "advice" }, html("td", {}), cell));
    }
  }
  if (end < numbers.length) {
    rows.push(linkRow(toLine(numbers[end]), "Later lines"));
  }
  if (costs.has(null)) {
    rows.push(html("tr", {}, badgeCell(null), wideCell("[code on no line]")));
  }
  return codeTable(rows);
}

/**
 * @param {LineCost | undefined} cost
 * @returns {Element | null}
 */
function describeLine(cost) {
  if (!cost) {
    return null;
  }
  const { lines, wait } = cost;
  const total = (field) => formatCost(knownSum(lines, (line) => line[field]));
  // With several binaries, one's largest callee need not be the line's.
  const callee = (spending) =>
    lines.length === 1 ? describeCallee(lines[0], spending) : null;
  const isOwn = data.sources.get(lines[0].path).isOwn;
  const facts = [
    `self ${costHeading()} ${total("selfCost")}`,
    isOwn ? `with library calls ${total("ownCost")}` : null,
    callee(COST),
    `${inclusiveHeading()} ${total("inclusiveCost")}`,
    wait > 0 ? `waiting ${formatTime(wait)}` : null,
    callee(WAIT),
  ];
  return html("p", { id: "facts", class: "faint" }, joinFacts(facts));
}

/**
 * With the code that is inlined at the line. The instruction of the URL is
 * chosen, or else the costliest.
 * @param {string} path
 * @param {number} line
 * @param {boolean} isFiltered Whether the choice of a binary applies.
 * @returns {Promise<Children>}
 */
async function drawCodeOfLine(path, line, isFiltered) {
  const at = parseAddress(route.query.get("at"));
  const holder = functionAt(routeNumber("binary"), at);
  const all = await functionsOfLine(path, line);
  const owners = ranked(
    all.filter((owner) => !isFiltered || passesFilter(owner)),
    (owner) => (owner === holder ? Infinity : owner.selfCost),
  );
  const isOfLine = ({ chain }) =>
    chain.some((frame) => frame[0] === path && frame[1] === line);

  const rows = [];
  const choices = [];
  for (const [rank, owner] of owners.entries()) {
    const blocks =
      rank < MAX_FUNCTIONS_OF_LINE ? await loadCodeOfPart(owner) : [];
    const instructions = blocks
      .flatMap((block) => block.instructions)
      .filter(isOfLine);
    const weightOf = ({ address, cost }) =>
      owner === holder && address === at ? Infinity : cost;
    const badge = shareBadge(knownSum(instructions, ({ cost }) => cost));
    const link = functionLink(
      owner,
      ranked(instructions, weightOf)[0]?.address,
    );
    rows.push(
      html(
        "tr",
        { class: "block owner" },
        html("td", {}, badge),
        wideCell(link),
      ),
    );
    const targets = callTargetsBySite(owner);
    for (const instruction of instructions) {
      const row = instructionRow(owner, instruction);
      rows.push(row, ...calleeRows(owner, instruction, targets));
      choices.push({ row, weight: weightOf(instruction) });
    }
  }
  ranked(choices, ({ weight }) => weight)[0]?.row.classList.add("chosen");

  const notes = notesOnCodeOfLine(all.length - owners.length);
  if (rows.length + notes.length > 0) {
    return [codeTable(rows), ...notes];
  }
  // A function that only waited or called, say, was never decoded.
  const isSeen = data.sources.get(path)?.lines.some((one) => one.line === line);
  return note(
    isSeen
      ? "The output folder has no code of this line."
      : "No function that ran has code of this line.",
  );
}

/**
 * @param {number} hidden How many functions with code of the line are filtered out.
 * @returns {Element[]} What is not shown.
 */
function notesOnCodeOfLine(hidden) {
  const notes = [];
  if (hidden > 0) {
    const functions = plural(hidden, "function");
    notes.push(
      filterNote(`The choice of a binary hides its code in ${functions}.`),
    );
  }
  const cut = data.functions.length - functionsWithRoom();
  if (cut > 0) {
    const sentence = `The code of ${plural(cut, "colder function")} was left out to fit --max-size.`;
    notes.push(missing(sentence, `show ${data.folder} FUNCTION`));
  }
  return notes;
}
