// The reader's place: how far the page and its panes are scrolled, and what has
// the focus. Each entry of the browser's history has one.

/**
 * @typedef {object} Place
 * @property {number} top
 * @property {{id: string, top: number, left: number}[]} panes
 * @property {string} focusedId Empty if it has none.
 * @property {number} focusedLink Its position among the view's links, or -1.
 */

/** Pixels at the top of a pane, which a row that stays there may cover. */
const PANE_MARGIN = 20;

/** @type {Map<string, Place>} */
const placesByEntry = new Map();
/** @type {string | undefined} */
let shownEntry;
let entryCount = 0;

/** @returns {string} A name for the history's current entry. */
function currentEntry() {
  if (typeof history.state !== "string") {
    // Entries outlive a reload, and the count does not.
    history.replaceState(`${performance.timeOrigin} ${entryCount++}`, "");
  }
  return history.state;
}

function linksOfView() {
  return [...byId("view").querySelectorAll("a")];
}

/**
 * To be called just before the view changes to that of the current entry.
 * @returns {{left: Place, visited: Place | undefined}} The place that is left,
 *   and the one that the entry had, if it is returned to.
 */
function leavePlace() {
  const focused = document.activeElement;
  const panes = [...document.querySelectorAll(".pane")];
  const left = {
    top: scrollY,
    panes: panes.map(({ id, scrollTop, scrollLeft }) => ({
      id,
      top: scrollTop,
      left: scrollLeft,
    })),
    focusedId: focused?.id ?? "",
    focusedLink: linksOfView().findIndex((link) => link === focused),
  };
  const entry = currentEntry();
  const visited = entry === shownEntry ? undefined : placesByEntry.get(entry);
  placesByEntry.set(shownEntry ?? entry, left);
  shownEntry = entry;
  return { left, visited };
}

/** @param {Place} place */
function scrollToPlace({ top, panes }) {
  window.scrollTo(0, top);
  for (const pane of panes) {
    document.getElementById(pane.id)?.scrollTo(pane.left, pane.top);
  }
}

/**
 * @param {Place} place
 * @param {boolean} hasSameLinks Whether the view is the one that it was left in.
 */
function focusPlace({ focusedId, focusedLink }, hasSameLinks) {
  const link = hasSameLinks ? linksOfView()[focusedLink] : null;
  const heading = byId("view").querySelector("h2");
  const focused = document.getElementById(focusedId) ?? link ?? heading;
  focused?.focus({ preventScroll: true });
  // It may have been hidden since, as the bar of filters is.
  if (document.activeElement !== focused) {
    heading?.focus({ preventScroll: true });
  }
}

/**
 * Scrolls each pane to what is chosen in it.
 * @param {boolean} keepsPlace Whether to leave a pane that shows that already.
 */
function showChosenInPanes(keepsPlace) {
  for (const pane of document.querySelectorAll(".pane")) {
    const chosen = pane.querySelector(".chosen");
    if (!chosen) {
      continue;
    }
    const inner = chosen.getBoundingClientRect();
    const outer = pane.getBoundingClientRect();
    const isShown =
      inner.top >= outer.top + PANE_MARGIN &&
      inner.bottom <= outer.top + pane.clientHeight;
    if (!keepsPlace || !isShown) {
      pane.scrollTop += inner.top - outer.top - outer.height / 3;
    }
    const isAside = inner.left < outer.left || inner.right > outer.right;
    if (chosen instanceof SVGElement && (!keepsPlace || isAside)) {
      pane.scrollLeft +=
        inner.left - outer.left - (outer.width - inner.width) / 2;
    }
  }
}

/**
 * Scrolls the page as little as will show each in turn.
 * @param {(Element | null)[]} results
 */
function bringIntoView(results) {
  for (const result of results) {
    const pane = result?.parentElement?.closest(".pane");
    const left = pane?.scrollLeft;
    result?.scrollIntoView({ block: "nearest" });
    // A row that is wider than its pane would be scrolled sideways.
    pane?.scrollTo({ left });
  }
}
