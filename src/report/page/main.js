// Shows the view that the URL names, now and whenever that changes.

const VIEWS = new Map([
  ["change", { label: "Change", draw: changeView }],
  ["overview", { label: "Overview", draw: overview }],
  ["flame", { label: "Flame graph", draw: flameView }],
  ["functions", { label: "Functions", draw: functionsView }],
  ["function", { label: null, draw: functionView }],
  ["source", { label: "Source", draw: sourceView }],
  ["promotion", { label: "Promotion", draw: promotionView }],
  ["binaries", { label: "Binaries", draw: binariesView }],
]);

const SEARCH_DELAY_MS = 100;

/** @type {number | null} The timer that waits for typing to pause. */
let pendingSearch = null;
/** @type {string | undefined} */
let shownSubject;

async function showRoute() {
  const { hash } = location;
  const main = byId("view");
  main.setAttribute("aria-busy", "true");
  readRoute();
  if (!VIEWS.has(route.view)) {
    [route.view] = VIEWS.keys();
  }
  const view = await VIEWS.get(route.view).draw();
  // The URL may have changed while code was unpacked.
  if (location.hash !== hash) {
    return;
  }

  const focused = document.activeElement.id;
  const heading = html("h2", { tabindex: -1 }, view.title);
  main.replaceChildren(html("div", {}, heading, ...view.content));
  updateHeader();
  byId("binary").hidden = data.binaries.length < 2 || view.ignoresFilter;
  document.title = `${view.title} · ${byId("title").textContent}`;
  if (view.subject == null || view.subject !== shownSubject) {
    window.scrollTo(0, 0);
  }
  shownSubject = view.subject;
  main.querySelectorAll(".pane .chosen").forEach(centerInPane);
  (byId(focused) ?? heading).focus({ preventScroll: true });
  main.setAttribute("aria-busy", String(pendingSearch != null));
}

/** @param {Element} element */
function centerInPane(element) {
  const box = element.closest(".pane");
  const inner = element.getBoundingClientRect();
  const outer = box.getBoundingClientRect();
  box.scrollTop += inner.top - outer.top - outer.height / 3;
  if (element instanceof SVGElement) {
    box.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
  }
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
  byId("binary").value = route.query.get("in") ?? "";
  const wanted = route.query.get("q") ?? "";
  if (pendingSearch == null && byId("search").value !== wanted) {
    byId("search").value = wanted;
  }
}

/** @returns {number} That of the user's costliest line, or else the costliest. */
function ownBinary() {
  const lines = [...data.sources.values()].flatMap((file) => file.lines);
  const own = lines.filter((line) => line.ownCost > 0);
  return ranked(own, (line) => line.ownCost)[0]?.binary ?? 0;
}

function setUpHeader() {
  const names = data.binaries.map(({ path }) => fileName(path));
  const others = names.length > 1 ? ` and ${names.length - 1} more` : "";
  byId("title").textContent = `${names[ownBinary()]}${others} · dynoscope`;

  const choice = byId("binary");
  choice.append(html("option", { value: "" }, "All binaries"));
  choice.append(...names.map((name, value) => html("option", { value }, name)));
  choice.addEventListener("change", () =>
    location.assign(urlWith({ in: choice.value, page: null })),
  );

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
    history.replaceState(null, "", urlWith({ q, page: null }));
  } else {
    history.pushState(null, "", urlOf("functions", { q }));
  }
  showRoute();
}

async function start() {
  await loadData();
  if (!data.change) {
    VIEWS.delete("change");
  }
  setUpHeader();
  const [facts, ...caveats] = data.profile.description;
  byId("profile").append(note(facts), ...warnings(caveats));
  history.scrollRestoration = "manual";
  window.addEventListener("hashchange", showRoute);
  await showRoute();
}

start().catch((error) => {
  const message = `This report cannot be shown (${error}). Use a browser of 2024 or later, or write it again.`;
  byId("view").replaceChildren(...warnings([message]));
  throw error;
});
