// Builds elements. Names and paths come from the binary, so they only ever
// become text nodes and attribute values, and never markup.

/**
 * A function becomes the listener for the event of that name. A null is left
 * out.
 * @typedef {Record<string, string | number | (() => void) | null>} Attributes
 */

/** @typedef {Node | string | null} Child A null is left out. */
/** @typedef {Child | Child[]} Children */

/**
 * @typedef {object} TableColumn
 * @property {string} heading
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
 * @param {string} text
 * @returns {Element}
 */
function note(text) {
  return html("p", { class: "faint" }, text);
}

/**
 * @param {TableColumn[]} columns
 * @param {Children[][]} rows The contents of each cell of each row.
 * @returns {Element}
 */
function drawTable(columns, rows) {
  const headings = columns.map((column) =>
    html("th", alignment(column), column.heading),
  );
  const body = html("tbody", {});
  for (const row of rows) {
    const cells = columns.map((column, index) =>
      html("td", alignment(column), row[index]),
    );
    body.append(html("tr", {}, cells));
  }
  return html("table", {}, html("thead", {}, html("tr", {}, headings)), body);
}

/**
 * @param {TableColumn} column
 * @returns {Attributes}
 */
function alignment(column) {
  return { class: column.isText ? "text" : null };
}
