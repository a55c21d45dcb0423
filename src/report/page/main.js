// Shows the view that the URL names, now and whenever that changes.

const VIEWS = new Map([
  ["change", { label: "Change", draw: changeView }],
  ["overview", { label: "Overview", draw: overview }],
  ["own-lines", { label: "Lines", draw: ownLinesView }],
  ["flame", { label: "Flame graph", draw: flameView }],
  ["functions", { label: "Functions", draw: functionsView }],
  ["function", { label: null, draw: functionView }],
  ["source", { label: "Source", draw: sourceView }],
  ["promotion", { label: "Indirect calls", draw: promotionView }],
  ["binaries", { label: "Binaries", draw: binariesView }],
]);

const SEARCH_DELAY_MS = 100;

/** @type {number | null} The timer that waits for typing to pause. */
let pendingSearch = null;
/**
 * @typedef {object} ShownView A view, with the aspects of its URL that decide
 *   what a change of the URL does to it.
 * @property {View} view
 * @property {string} withoutAt
 * @property {string} withoutFilters
 * @property {string} filters
 * @property {string} choice
 */

/** The parts of the URL that choose something within a view's subject. */
const CHOICES = ["at", "line", "zoom"];

/** @type {ShownView | undefined} */
let shown;
let routeCount = 0;

async function showRoute() {
  const count = ++routeCount;
  const main = byId("view");
  main.setAttribute("aria-busy", "true");
  readRoute();
  if (!VIEWS.has(route.view)) {
    [route.view] = VIEWS.keys();
  }
  readPart();
  const withoutAt = urlWithout(["at"]);
  const onlyMoves = shown?.view.moveTo != null && shown.withoutAt === withoutAt;
  const view = onlyMoves ? shown.view : await VIEWS.get(route.view).draw();
  // The URL may have changed while code was unpacked.
  if (count !== routeCount) {
    return;
  }

  const places = leavePlace();
  const before = shown;
  shown = {
    view,
    withoutAt,
    withoutFilters: urlWithout([...FILTERS, "page"]),
    filters: stateOf(FILTERS),
    choice: stateOf(CHOICES),
  };
  let focused = null;
  if (onlyMoves) {
    focused = await view.moveTo();
  } else {
    const heading = html("h2", { tabindex: -1 }, view.title);
    main.replaceChildren(html("div", {}, heading, ...view.content));
    document.title = `${view.title} · ${byId("title").textContent}`;
  }
  updateHeader();
  takePlace(places, before);
  if (!places.visited) {
    focused?.focus({ preventScroll: true });
  }
  main.setAttribute("aria-busy", String(pendingSearch != null));
}

/**
 * @param {string[]} names
 * @returns {string} The values of those parts of the URL.
 */
function stateOf(names) {
  return JSON.stringify(names.map((name) => route.query.get(name)));
}

/**
 * Back returns to a place. Within one subject the place is kept, and otherwise
 * the page starts at its top.
 * @param {{left: Place, visited: Place | undefined}} places
 * @param {ShownView | undefined} before
 */
function takePlace({ left, visited }, before) {
  if (visited) {
    scrollToPlace(visited);
    focusPlace(visited, true);
    return;
  }
  const { view, filters, withoutFilters, choice } = shown;
  const isFiltering =
    before?.withoutFilters === withoutFilters && before.filters !== filters;
  const isSameSubject =
    view.subject != null && view.subject === before?.view.subject;
  const keepsPlace = isFiltering || isSameSubject;
  scrollToPlace(keepsPlace ? left : { top: 0, panes: [] });
  showChosenInPanes(keepsPlace);
  const results = view.results?.() ?? [];
  if (!keepsPlace) {
    // The heading is to stay in view if it can.
    bringIntoView(results.slice(-1));
  } else if (choice !== before.choice) {
    bringIntoView(results);
  }
  focusPlace(left, false);
}

function updateHeader() {
  const links = [];
  for (const [name, { label }] of VIEWS) {
    const current = name === route.view ? "page" : null;
    if (label) {
      links.push(
        html("a", { href: urlOf(name), "aria-current": current }, label),
      );
    }
  }
  byId("views").replaceChildren(...links);
  showFilters();
  showTimeline();
  refreshStateLinks();
  const wanted = route.query.get("q") ?? "";
  if (pendingSearch == null && byId("search").value !== wanted) {
    byId("search").value = wanted;
  }
}

/** @returns {number} That of the user's costliest line, or else the costliest. */
function ownBinary() {
  const own = data.lines.filter((line) => line.ownCost > 0);
  return ranked(own, (line) => line.ownCost)[0]?.binary ?? 0;
}

function setUpHeader() {
  const names = data.binaries.map(({ path }) => fileName(path));
  const others = names.length > 1 ? ` and ${names.length - 1} more` : "";
  byId("title").textContent = `${names[ownBinary()]}${others} · dynoscope`;

  byId("search").addEventListener("input", () => {
    byId("view").setAttribute("aria-busy", "true");
    clearTimeout(pendingSearch);
    pendingSearch = setTimeout(search, SEARCH_DELAY_MS);
  });
}

/** Back leaves a search in one step, and not letter by letter. */
function search() {
  pendingSearch = null;
  const q = byId("search").value;
  if (route.view === "functions") {
    history.replaceState(history.state, "", urlWith({ q, page: null }));
  } else {
    history.pushState(null, "", urlOf("functions", { q }));
  }
  showRoute();
}

function setUpFooter() {
  const { exists, description, caveats } = data.profile;
  const summary = html("summary", { class: "faint" }, "About the profile");
  const shownFacts = exists
    ? html("details", {}, summary, note(description))
    : note("No profile was given, so no cost is known.");
  fillElement(byId("profile"), {}, [
    noteOnSamples(),
    warnings(caveats),
    shownFacts,
  ]);
}

async function start() {
  await Promise.all([loadData(), loadSamples()]);
  if (!data.change) {
    VIEWS.delete("change");
  }
  if (data.profile.hasPlainSamples) {
    VIEWS.get("promotion").label = null;
  }
  setUpHeader();
  setUpFilters();
  setUpTimeline();
  setUpFooter();
  history.scrollRestoration = "manual";
  window.addEventListener("hashchange", () => {
    // A link that is followed just after typing wins over the search.
    clearTimeout(pendingSearch);
    pendingSearch = null;
    showRoute();
  });
  await showRoute();
}

start().catch((error) => {
  const message = `This report cannot be shown (${error}). Use a browser of 2024 or later, or write it again.`;
  byId("view").replaceChildren(...warnings([message]));
  throw error;
});
