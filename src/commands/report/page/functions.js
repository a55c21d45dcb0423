// Fills the table of functions, which can be searched and sorted.

/**
 * @typedef {object} FunctionColumn
 * @property {string} heading
 * @property {boolean} isText
 * @property {(listed: ReportedFunction) => string | number} sortKey
 * @property {(listed: ReportedFunction) => string | null} cellText
 */

const MAX_FUNCTION_ROWS = 300;
/** An unknown count sorts below 0. */
const UNKNOWN_SORT_KEY = -1;

class FunctionTable {
  /**
   * @param {PageData} data
   * @param {(listed: ReportedFunction) => void} onOpen
   */
  constructor(data, onOpen) {
    this.functions = data.functions;
    this.onOpen = onOpen;
    this.columns = functionColumns(data);
    this.sortColumn = this.columns[0];
    this.isAscending = false;

    this.table = /** @type {HTMLTableElement} */ (byId("functions"));
    this.searchBox = /** @type {HTMLInputElement} */ (byId("search"));
    this.searchBox.addEventListener("input", () => this.show());
  }

  show() {
    const matches = this.findMatches();
    matches.sort((left, right) => this.compare(left, right));
    const shown = matches.slice(0, MAX_FUNCTION_ROWS);

    const headings = this.columns.map((column) => this.drawHeading(column));
    const rows = shown.map((listed) => this.drawRow(listed));
    this.table.tHead?.replaceChildren(html("tr", {}, headings));
    this.table.tBodies[0].replaceChildren(...rows);

    byId("matches").textContent =
      `${formatCount(shown.length)} of ${formatCount(matches.length)} shown. ` +
      "Those in colour open with their graph and code.";
  }

  /** @returns {ReportedFunction[]} */
  findMatches() {
    const query = this.searchBox.value.toLowerCase();
    return this.functions.filter(({ name, source }) =>
      `${name} ${source ?? ""}`.toLowerCase().includes(query),
    );
  }

  /**
   * @param {ReportedFunction} left
   * @param {ReportedFunction} right
   * @returns {number}
   */
  compare(left, right) {
    const leftKey = this.sortColumn.sortKey(left);
    const rightKey = this.sortColumn.sortKey(right);
    if (leftKey === rightKey) {
      return 0;
    }
    const ascendingOrder = leftKey < rightKey ? -1 : 1;
    return this.isAscending ? ascendingOrder : -ascendingOrder;
  }

  /**
   * Text starts from A and counts from the largest. A second click reverses the
   * order.
   * @param {FunctionColumn} column
   */
  sortBy(column) {
    if (column === this.sortColumn) {
      this.isAscending = !this.isAscending;
    } else {
      this.sortColumn = column;
      this.isAscending = column.isText;
    }
    this.show();
  }

  /**
   * @param {FunctionColumn} column
   * @returns {Element}
   */
  drawHeading(column) {
    const direction = this.isAscending ? "ascending" : "descending";
    const attributes = {
      ...alignment(column),
      "aria-sort": column === this.sortColumn ? direction : null,
      click: () => this.sortBy(column),
    };
    return html("th", attributes, column.heading);
  }

  /**
   * @param {ReportedFunction} listed
   * @returns {Element}
   */
  drawRow(listed) {
    const attributes = {
      class: listed.encodedCode ? "has-code" : null,
      click: () => this.onOpen(listed),
    };
    const cells = this.columns.map((column) =>
      html("td", alignment(column), column.cellText(listed)),
    );
    return html("tr", attributes, cells);
  }
}

/**
 * @param {PageData} data
 * @returns {FunctionColumn[]}
 */
function functionColumns(data) {
  const counts = data.sampling
    ? [countColumn("samples", "samples")]
    : [
        countColumn("hits", "hits"),
        countColumn("calls", "calls"),
        countColumn("mispredicts", "mispredicts"),
      ];
  return [
    costColumn(data),
    shareColumn(data.wholeCost),
    ...counts,
    countColumn("bytes", "size"),
    textColumn("function", "name"),
    textColumn("source", "source"),
  ];
}

/**
 * @param {string} heading
 * @param {"cost" | "samples" | "hits" | "calls" | "mispredicts" | "size"} field
 * @returns {FunctionColumn}
 */
function countColumn(heading, field) {
  return {
    heading,
    isText: false,
    sortKey: (listed) => listed[field] ?? UNKNOWN_SORT_KEY,
    cellText: (listed) => formatCount(listed[field]),
  };
}

/**
 * @param {PageData} data
 * @returns {FunctionColumn}
 */
function costColumn(data) {
  return {
    ...countColumn(costLabel(data), "cost"),
    cellText: (listed) => formatCost(data, listed.cost),
  };
}

/**
 * @param {Count} total The cost of the whole profile.
 * @returns {FunctionColumn}
 */
function shareColumn(total) {
  return {
    ...countColumn("share", "cost"),
    cellText: (listed) => formatPercent(listed.cost, total),
  };
}

/**
 * @param {string} heading
 * @param {"name" | "source"} field
 * @returns {FunctionColumn}
 */
function textColumn(heading, field) {
  return {
    heading,
    isText: true,
    sortKey: (listed) => listed[field] ?? "",
    cellText: (listed) => listed[field],
  };
}
