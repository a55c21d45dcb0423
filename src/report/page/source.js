// Source files: the cost of each line, and the code of the chosen one beside it.

/** A longer file is shown in parts of this many lines. */
const LINES_PER_PART = 600;
const HOT_LINES = 8;
/** How many functions have their code of a line shown. The others are links. */
const MAX_FUNCTIONS_OF_LINE = 12;

/** @returns {Promise<View>} */
async function sourceView() {
  const path = route.query.get("file");
  if (path == null) {
    return { title: "Source files", content: [listFiles()] };
  }
  const costs = costsByLine(path);
  const hottest = ranked(costs.keys(), (line) => costs.get(line).cost).filter(
    (line) => line != null,
  );
  const chosen = routeNumber("line") ?? hottest[0] ?? 1;
  const texts = await loadSource(path);

  const hotLinks = hottest
    .slice(0, HOT_LINES)
    .map((line) =>
      html(
        "a",
        { href: urlWith({ line }) },
        `${line} (${formatShare(costs.get(line).cost)})`,
      ),
    );
  const kind = data.sources.get(path)?.isOwn ? "own" : "self";
  const lines = pane(
    "lines",
    "Source",
    drawLines(texts, costs, lineChangesIn(path), chosen),
  );
  const code = pane(
    "code",
    "Code",
    describeLine(costs.get(chosen)),
    await drawCodeOfLine(path, chosen),
  );
  return {
    title: shortPath(path),
    subject: `source ${path}`,
    content: [
      note(path),
      texts ? null : noteWithoutText(path),
      texts && data.sources.get(path).isChanged
        ? note("It is newer than the build, so the text may be of other lines.")
        : null,
      hotLinks.length > 0
        ? html("p", { class: "controls" }, "Costliest lines:", hotLinks)
        : null,
      html(
        "div",
        { class: "columns" },
        section(`Lines, with their ${kind} cost`, lines),
        section(`Code of line ${chosen}`, code),
      ),
      legend(),
      warnings(data.profile.lineCaveats),
    ],
  };
}

/** @returns {Children} */
function listFiles() {
  if (data.sources.size === 0) {
    return noteWithoutLines();
  }
  const files = [];
  for (const [path, { lines }] of data.sources) {
    const passing = lines.filter(passesFilter);
    const selfCost = sumOf(passing, (line) => line.selfCost);
    if (passing.length > 0) {
      files.push({
        path,
        selfCost,
        ownCost: sumOf(passing, (line) => line.ownCost),
      });
    }
  }
  const columns = [
    numberColumn("own"),
    numberColumn(`self ${costHeading()}`),
    numberColumn("self"),
    textColumn("file"),
  ];
  const sorted = ranked(
    ranked(files, (file) => file.selfCost),
    (file) => file.ownCost,
  );
  return pagedTable(columns, sorted, ({ path, selfCost, ownCost }) => [
    shareBadge(ownCost),
    formatCost(selfCost),
    formatShare(selfCost),
    html("a", { href: urlOf("source", { file: path }) }, path),
  ]);
}

/** @returns {Element} */
function noteWithoutLines() {
  if (data.files == null) {
    return missing(
      "The output folder has no costs of lines. Write it again:",
      "analyze BINARY -p PROFILE",
    );
  }
  return note(
    "No line of your own source is known. Build with -g or, if your code was taken for a library's, name its folder with --source.",
  );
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

/** @typedef {{cost: number, lines: SourceLine[]}} LineCost A line of each binary. */

/**
 * @param {string} path
 * @returns {Map<number | null, LineCost>} Own costs or, of a library, self costs.
 */
function costsByLine(path) {
  const file = data.sources.get(path);
  const costs = new Map();
  for (const [number, lines] of Map.groupBy(
    file?.lines.filter(passesFilter) ?? [],
    ({ line }) => line,
  )) {
    const cost = sumOf(lines, (line) =>
      file.isOwn ? line.ownCost : line.selfCost,
    );
    costs.set(number, { cost, lines });
  }
  return costs;
}

/**
 * @param {string[] | null} texts
 * @param {Map<number | null, LineCost>} costs
 * @param {Map<number, Amounts>} changes
 * @param {number} chosen
 * @returns {Element}
 */
function drawLines(texts, costs, changes, chosen) {
  const known = texts ? texts.map((_, index) => index + 1) : costs.keys();
  const numbers = [...new Set([...known, chosen])].filter(
    (line) => line != null,
  );
  numbers.sort((left, right) => left - right);
  const start = Math.max(0, numbers.indexOf(chosen) - LINES_PER_PART / 2);
  const end = start + LINES_PER_PART;

  const rows = numbers
    .slice(start, end)
    .map((line) =>
      html(
        "tr",
        { class: line === chosen ? "chosen" : null },
        html(
          "td",
          {},
          growthBadge(changes.get(line)),
          " ",
          shareBadge(costs.get(line)?.cost),
        ),
        html(
          "td",
          {},
          html(
            "a",
            { id: `line-${line}`, href: urlWith({ line }) },
            String(line),
          ),
        ),
        html(
          "td",
          { class: "text" },
          texts?.[line - 1] ?? costs.get(line)?.lines[0].text ?? "",
        ),
      ),
    );
  const moreRow = (line, label) =>
    html(
      "tr",
      {},
      html("td", {}),
      wideCell(html("a", { href: urlWith({ line }) }, label)),
    );
  if (start > 0) {
    rows.unshift(moreRow(numbers[start - 1], "Earlier lines"));
  }
  if (end < numbers.length) {
    rows.push(moreRow(numbers[end], "Later lines"));
  }
  if (costs.has(null)) {
    rows.push(
      html(
        "tr",
        {},
        html("td", {}, shareBadge(costs.get(null).cost)),
        wideCell("[code on no line]"),
      ),
    );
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
  const total = (field) => formatCost(sumOf(cost.lines, (line) => line[field]));
  return note(
    joinFacts([
      `self ${costHeading()} ${total("selfCost")}`,
      `own ${total("ownCost")}`,
      `${inclusiveHeading()} ${total("inclusiveCost")}`,
      describeSpending(cost.lines[0]),
    ]),
  );
}

/**
 * @param {SourceLine} line
 * @returns {string | null} The library function that takes most of its cost.
 */
function describeSpending({ spentIn, ownCost }) {
  return spentIn
    ? `${formatPercent(spentIn[1], ownCost)} in ${spentIn[0]}`
    : null;
}

/**
 * With the code that is inlined at the line.
 * @param {string} path
 * @param {number} line
 * @returns {Promise<Children>}
 */
async function drawCodeOfLine(path, line) {
  const isOfLine = ({ chain }) =>
    chain.some((frame) => frame[0] === path && frame[1] === line);
  const owners = (await functionsOfLine(path, line)).filter(passesFilter);
  const rows = [];
  for (const [rank, owner] of owners.entries()) {
    const blocks = rank < MAX_FUNCTIONS_OF_LINE ? await loadCode(owner) : [];
    const instructions = blocks
      .flatMap((block) => block.instructions)
      .filter(isOfLine);
    const badge = shareBadge(sumOf(instructions, ({ cost }) => cost));
    const link = functionLink(
      owner,
      ranked(instructions, ({ cost }) => cost)[0]?.address,
    );
    rows.push(
      html("tr", { class: "block" }, html("td", {}, badge), wideCell(link)),
    );
    for (const instruction of instructions) {
      rows.push(instructionRow(owner, instruction, false));
    }
  }

  const cut = data.functions.length - functionsWithRoom();
  if (cut > 0) {
    const sentence = `The code of ${plural(cut, "colder function")} was left out to fit --max-size.`;
    return [codeTable(rows), missing(sentence, `show ${data.folder} FUNCTION`)];
  }
  return rows.length > 0
    ? codeTable(rows)
    : note("No function that ran has code of this line.");
}
