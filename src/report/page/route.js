// Each view and its state is a URL, such as `#function?binary=0&address=1130`.

/** @typedef {Record<string, string | number | null>} Query A null is left out. */

/**
 * @typedef {object} View
 * @property {string} title
 * @property {Children[]} content An element of class `chosen` is scrolled to.
 * @property {boolean} [ignoresFilter] The choice of a binary does not apply.
 * @property {string} [subject] While it stays the same, the page does not scroll.
 */

const route = { view: "", query: new URLSearchParams() };

function readRoute() {
  const [view, ...query] = location.hash.slice(1).split("?");
  route.view = view;
  route.query = new URLSearchParams(query.join("?"));
}

/**
 * The URL of a view. It keeps the choice of a binary.
 * @param {string} view
 * @param {Query} query
 * @returns {string}
 */
function urlOf(view, query = {}) {
  const entries = Object.entries({ in: route.query.get("in"), ...query });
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
 * @param {string} name
 * @returns {number | null} A whole number of the URL.
 */
function routeNumber(name) {
  const text = route.query.get(name) ?? "";
  return /^\d+$/.test(text) ? Number(text) : null;
}

/**
 * @param {{binary: number | null}} item
 * @returns {boolean} Whether it is in the chosen binary, or none is chosen.
 */
function passesFilter({ binary }) {
  const chosen = route.query.get("in");
  return chosen == null || chosen === String(binary);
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
