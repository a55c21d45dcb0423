// Builds elements. Names and paths come from the binary, so they only ever
// become text nodes and attribute values, and never markup.

/**
 * A function becomes the listener for the event of that name. A null is left
 * out.
 * @typedef {Record<string, string | number | ((event: Event) => void) | null>} Attributes
 */

/** @typedef {Node | string | null} Child A null is left out. */
/** @typedef {Child | Child[]} Children */

/**
 * @typedef {object} TableColumn
 * @property {Child} heading
 * @property {string | null} [sort] Its `aria-sort`.
 * @property {boolean} isText Text is aligned left, and numbers right.
 */

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/**
 * @param {string} id The id of an element that the page has.
 * @returns {HTMLElement}
 */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...Children} children
 * @returns {Element}
 */
function html(tag, attributes, ...children) {
  return fillElement(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...Children} children
 * @returns {Element}
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS(SVG_NAMESPACE, tag);
  return fillElement(element, attributes, children);
}

/**
 * @param {Element} element
 * @param {Attributes} attributes
 * @param {Children[]} children
 * @returns {Element}
 */
function fillElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name, value);
    } else if (value != null) {
      element.setAttribute(name, String(value));
    }
  }
  for (const child of children.flat()) {
    if (child != null) {
      element.append(child);
    }
  }
  return element;
}

/**
 * A paragraph in grey.
 * @param {...Children} children
 * @returns {Element}
 */
function note(...children) {
  return html("p", { class: "faint" }, ...children);
}

/**
 * @param {TableColumn[]} columns
 * @param {Children[][]} rows The contents of each cell of each row.
 * @returns {Element}
 */
function drawTable(columns, rows) {
  const headings = columns.map((column) =>
    html(
      "th",
      { ...alignment(column), "aria-sort": column.sort },
      column.heading,
    ),
  );
  const body = html("tbody", {});
  for (const row of rows) {
    const cells = columns.map((column, index) =>
      html("td", alignment(column), row[index]),
    );
    body.append(html("tr", {}, cells));
  }
  const head = html("thead", {}, html("tr", {}, headings));
  return html("div", { class: "wide" }, html("table", {}, head, body));
}

/**
 * @param {Child} heading
 * @returns {TableColumn}
 */
function textColumn(heading) {
  return { heading, isText: true };
}

/**
 * @param {Child} heading
 * @returns {TableColumn}
 */
function numberColumn(heading) {
  return { heading, isText: false };
}

/**
 * @param {string} title
 * @param {...Children} children
 * @returns {Element}
 */
function section(title, ...children) {
  return html("section", {}, html("h3", {}, title), ...children);
}

/**
 * A box that scrolls on its own, also by keyboard.
 * @param {string} id
 * @param {string} label
 * @param {...Children} children
 * @returns {Element}
 */
function pane(id, label, ...children) {
  const attributes = {
    id,
    class: "pane",
    tabindex: 0,
    role: "region",
    "aria-label": label,
  };
  return html("div", attributes, ...children);
}

/**
 * @param {TableColumn} column
 * @returns {Attributes}
 */
function alignment(column) {
  return { class: column.isText ? "text" : null };
}

/**
 * @param {string} sentence As the command line words it, with code in backticks.
 * @returns {Child[]}
 */
function withCode(sentence) {
  return sentence
    .split(/`([^`]+)`/)
    .map((text, index) => (index % 2 === 1 ? html("code", {}, text) : text));
}
