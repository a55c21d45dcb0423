// Names and paths come from the binary, so they only ever become text nodes and attribute values.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child != null) node.append(child);
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);

const grouped = new Intl.NumberFormat("en-US");
const number = (value) => (value == null ? "?" : grouped.format(value));
const percent = (part, whole) => (whole > 0 && part != null ? `${((100 * part) / whole).toFixed(1)}%` : "");

// From pale yellow at 0 to deep orange at 1.
const heatColor = (heat) => `hsl(${46 - 32 * heat} 92% ${90 - 32 * heat}%)`;

// A heading that starts with "<" is of a text column.
function tableOf(headings, rows) {
  const align = (column) => ({ class: headings[column].startsWith("<") ? "text" : null });
  const head = html("tr", {}, headings.map((heading, column) => html("th", align(column), heading.replace("<", ""))));
  const body = rows.map((cells) => html("tr", {}, cells.map((cell, column) => html("td", align(column), cell))));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, body));
}
