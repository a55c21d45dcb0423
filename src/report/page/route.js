// Each view and its state is a URL, such as `#function?binary=0&address=1130`.

/** @typedef {Record<string, string | number | null>} Query A null is left out. */

/**
 * @typedef {object} View
 * @property {string} title
 * @property {Children[]} content An element of class `chosen` is scrolled to.
 * @property {string} [subject] While it stays the same, the place is kept.
 * @property {() => (Element | null)[]} [results] What the URL asks to see, the most
 *   important last.
 * @property {() => Promise<HTMLElement | null>} [moveTo] Shows another `at` of the
 *   URL without drawing the rest again. It gives what is to have the focus.
 */

/** The parts of the URL that hold in every view. */
const FILTERS = ["in", "thread", "time"];

const route = { view: "", query: new URLSearchParams() };

function readRoute() {
  const [view, ...query] = location.hash.slice(1).split("?");
  route.view = view;
  route.query = new URLSearchParams(query.join("?"));
}

/**
 * The URL of a view. It keeps the filters.
 * @param {string} view
 * @param {Query} query
 * @returns {string}
 */
function urlOf(view, query = {}) {
  const filters = FILTERS.map((name) => [name, route.query.get(name)]);
  const entries = Object.entries({ ...Object.fromEntries(filters), ...query });
  const given = entries.filter(([, value]) => value != null && value !== "");
  return given.length > 0
    ? `#${view}?${new URLSearchParams(given)}`
    : `#${view}`;
}

/**
 * @param {Query} changes
 * @returns {string} The URL of this view, with some of its state changed.
 */
function urlWith(changes) {
  return urlOf(route.view, { ...Object.fromEntries(route.query), ...changes });
}

/**
 * @param {string[]} names
 * @returns {string} The URL of this view, without those parts of its state.
 */
function urlWithout(names) {
  return urlWith(Object.fromEntries(names.map((name) => [name, null])));
}

/** @type {WeakMap<Element, Query>} */
const changesByLink = new WeakMap();

/**
 * A link to this view with some of its state changed. It stays right if other
 * state changes without the view being drawn again.
 * @param {Query} changes
 * @param {Attributes} attributes
 * @param {...Children} children
 * @returns {Element}
 */
function stateLink(changes, attributes, ...children) {
  const own = { href: urlWith(changes), "data-state": "" };
  const link = html("a", { ...attributes, ...own }, ...children);
  changesByLink.set(link, changes);
  return link;
}

function refreshStateLinks() {
  for (const link of document.querySelectorAll("[data-state]")) {
    link.setAttribute("href", urlWith(changesByLink.get(link)));
  }
}

/**
 * Changes the URL for what a view has already shown.
 * @param {Query} changes
 */
function amendRoute(changes) {
  history.replaceState(history.state, "", urlWith(changes));
  readRoute();
  refreshStateLinks();
}

/**
 * @param {string} name
 * @returns {number | null} A whole number of the URL.
 */
function routeNumber(name) {
  const text = route.query.get(name) ?? "";
  return /^\d+$/.test(text) ? Number(text) : null;
}

/** @returns {number | null} */
function chosenBinary() {
  const binary = routeNumber("in");
  return binary != null && binary < data.binaries.length ? binary : null;
}

/**
 * @param {{binary: number | null}} item
 * @returns {boolean} Whether it is in the chosen binary, or none is chosen.
 */
function passesFilter({ binary }) {
  const chosen = chosenBinary();
  return chosen == null || chosen === binary;
}

/** @returns {object[]} The binaries that pass the filter. */
function chosenBinaries() {
  return data.binaries.filter((_, binary) => passesFilter({ binary }));
}

/**
 * @param {RunFunction} owner
 * @param {bigint | null} at An instruction; without one, its hottest block.
 * @returns {string}
 */
function functionUrl(owner, at = null) {
  const address = owner.address.toString(16);
  return urlOf("function", {
    binary: owner.binary,
    address,
    at: at?.toString(16),
  });
}
