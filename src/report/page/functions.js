// The list of functions, which can be searched and sorted.

/**
 * @typedef {object} FunctionColumn
 * @property {string} key What the URL calls it.
 * @property {string} heading
 * @property {boolean} isText
 * @property {(entry: RunFunction) => Count | string} valueOf
 * @property {(entry: RunFunction) => Children} cellOf
 */

/** @returns {View} */
function functionsView() {
  const text = (route.query.get("q") ?? "").trim();
  const address = parseAddress(text);
  const columns = functionColumns(address);
  const sortedBy =
    columns.find(({ key }) => key === route.query.get("sort")) ?? columns[0];
  const isReversed = route.query.has("reversed");

  const found = sortFunctions(searchFunctions(text, address), sortedBy);
  if (isReversed) {
    found.reverse();
  }
  const headings = columns.map((column) =>
    sortableHeading(column, sortedBy, isReversed),
  );
  const cellsOf = (entry) => columns.map((column) => column.cellOf(entry));
  return {
    title: "Functions",
    content: [
      text === ""
        ? null
        : html(
            "p",
            { role: "status" },
            `${plural(found.length, "function")} for “${text}”`,
          ),
      noStacksNote("Inclusive costs", "functions"),
      pagedTable(headings, found, cellsOf),
      noteOnCosts(),
      found.some((entry) => entry.isStub) && isPartChosen()
        ? filterNote(
            "The inclusive cost of a stub (@PLT) is known only for the whole run.",
          )
        : null,
      data.profile.exists
        ? missing(
            "Only functions and stubs that were seen to run are listed.",
            `functions ${data.folder} --unexecuted`,
          )
        : null,
    ],
  };
}

/** @returns {RunFunction[]} Those that pass every filter, the costliest first. */
function chosenFunctions() {
  const functions = data.functions.filter(passesFilter);
  if (!isPartChosen()) {
    return functions;
  }
  const seen = functions.filter(
    (entry) => entry.selfCost > 0 || entry.inclusiveCost > 0,
  );
  const byInclusive = ranked(seen, (entry) => entry.inclusiveCost);
  return ranked(byInclusive, (entry) => entry.selfCost);
}

/**
 * By a name, a symbol or an address.
 * @param {string} text
 * @param {bigint | null} address The text as an address, if it can be one.
 * @returns {RunFunction[]}
 */
function searchFunctions(text, address) {
  const holders = data.binaries.map((_, binary) => functionAt(binary, address));
  const hasName = nameMatcher(text);
  const isSymbol = symbolMatcher(text);
  return chosenFunctions().filter(
    (entry) =>
      text === "" ||
      holders.includes(entry) ||
      hasName(entry) ||
      entry.symbols.some(isSymbol),
  );
}

/**
 * @param {RunFunction[]} functions
 * @param {FunctionColumn} column
 * @returns {RunFunction[]}
 */
function sortFunctions(functions, { isText, valueOf }) {
  if (!isText) {
    return ranked(functions, valueOf);
  }
  const { compare } = new Intl.Collator("en");
  return functions.sort((left, right) =>
    compare(valueOf(left), valueOf(right)),
  );
}

/**
 * @param {bigint | null} address A function that holds it opens there.
 * @returns {FunctionColumn[]}
 */
function functionColumns(address) {
  const number = (key, heading, field, format) => ({
    key,
    heading,
    isText: false,
    valueOf: (entry) => entry[field],
    cellOf: (entry) => format(entry[field]),
  });
  const text = (key, valueOf, cellOf) => ({
    key,
    heading: key,
    isText: true,
    valueOf,
    cellOf,
  });
  const linkOf = (entry) =>
    functionLink(
      entry,
      functionAt(entry.binary, address) === entry ? address : null,
    );
  const binaryOf = (entry) => binaryName(entry.binary);

  const columns = [
    number("self", `self ${costHeading()}`, "selfCost", formatCost),
    number("share", "share", "selfCost", shareBadge),
    number("inclusive", inclusiveHeading(), "inclusiveCost", formatShare),
  ];
  if (data.profile.hasPlainSamples) {
    columns.push(number("samples", "samples", "samples", formatCount));
  }
  if (data.profile.countsExecutions) {
    columns.push(number("hits", countHeading("calls"), "hits", formatCount));
  }
  columns.push(text("function", (entry) => entry.short, linkOf));
  if (data.binaries.length > 1) {
    columns.push(
      text("binary", binaryOf, (entry) =>
        html("span", { class: "place" }, binaryOf(entry)),
      ),
    );
  }
  return columns;
}

/**
 * @param {FunctionColumn} column
 * @param {FunctionColumn} sortedBy
 * @param {boolean} isReversed
 * @returns {TableColumn}
 */
function sortableHeading(column, sortedBy, isReversed) {
  const isSorted = column === sortedBy;
  const href = urlWith({
    sort: column.key,
    reversed: isSorted && !isReversed ? 1 : null,
    page: null,
  });
  const order = column.isText === isReversed ? "descending" : "ascending";
  return {
    heading: html("a", { id: `sort-${column.key}`, href }, column.heading),
    isText: column.isText,
    sort: isSorted ? order : null,
  };
}
