// The flame graph. The URL names the box that is zoomed to by its path, as
// positions among the names.

const FLAME_ROW_HEIGHT = 20;
/** A box that is narrower than this share of the graph is summed with its like. */
const LEAST_BOX_WIDTH = 0.002;

/**
 * @typedef {object} PlacedBox
 * @property {FlameBox} box
 * @property {string[]} path
 * @property {number} left A share of the graph's width, as `width` is.
 * @property {number} width
 * @property {number} [summed] It stands for this many that are too narrow.
 */

/** @returns {Promise<View>} */
async function flameView() {
  const title = "Flame graph";
  if (!byId("paths")) {
    const sentence = "The output folder has no call paths. Write it again:";
    return { title, content: [missing(sentence, "analyze BINARY -p PROFILE")] };
  }
  if (partLacksStacks() && !showsChangedPaths()) {
    return { title, content: [noStacksNote("Call paths", "tree")] };
  }
  const paths = await unpack("paths");
  const graph = showsChangedPaths() ? graphOfChange(paths) : graphOfRun(paths);
  const ancestors = zoomedPath(
    wholeRunBox(graph.frames, route.query.has("inverted")),
  );
  const zoomed = ancestors.at(-1);
  const boxes = [...ancestors, ...placeDescendants(zoomed)];
  const drawn = boxes.map((placed) => drawBox(graph, placed));
  const rows = boxes.reduce(
    (most, { path }) => Math.max(most, path.length + 1),
    0,
  );
  const style = `height: ${rows * FLAME_ROW_HEIGHT}px`;

  const status = html("span", { role: "status" });
  const highlight = () => {
    const wanted = (route.query.get("find") ?? "").trim();
    const isMatch = wanted === "" ? [] : graph.names.map(nameMatcher(wanted));
    const matches = (frame) => isMatch[frame?.name] ?? false;
    for (const [position, { box }] of boxes.entries()) {
      drawn[position].classList.toggle("match", matches(box.frame));
    }
    status.textContent =
      wanted === ""
        ? ""
        : `Under a match: ${graph.describe(matchedCost(graph.frames, matches))}`;
  };
  highlight();

  return {
    title,
    subject: "flame",
    results: () => [
      route.query.has("zoom") ? drawn[ancestors.length - 1] : null,
    ],
    content: [
      flameControls(graph, highlight, status),
      graph.notes,
      html(
        "div",
        {},
        describeBox(graph, zoomed.box),
        html("div", { id: "boxes", style }, drawn),
      ),
      graph.legend,
    ],
  };
}

/**
 * @param {FlameBox} whole
 * @returns {PlacedBox[]} The box that is zoomed to, after its ancestors.
 */
function zoomedPath(whole) {
  const placed = [{ box: whole, path: [], left: 0, width: 1 }];
  for (const step of route.query.get("zoom")?.split(".") ?? []) {
    const { box, path } = placed.at(-1);
    const child = box.children().find((one) => one.step === step);
    if (!child) {
      break;
    }
    placed.push({ box: child, path: [...path, step], left: 0, width: 1 });
  }
  return placed;
}

/**
 * @param {PlacedBox} zoomed
 * @returns {PlacedBox[]} Row by row.
 */
function placeDescendants(zoomed) {
  const placed = [zoomed];
  for (const parent of placed) {
    let left = parent.left;
    const narrow = [];
    for (const box of parent.box.children()) {
      const width = box.cost / zoomed.box.cost;
      if (width >= LEAST_BOX_WIDTH) {
        placed.push({
          box,
          path: [...parent.path, box.step],
          left,
          width,
        });
        left += width;
      } else if (width > 0) {
        narrow.push(box);
      }
    }
    const cost = sumOf(narrow, (box) => box.cost);
    const width = cost / zoomed.box.cost;
    if (width >= LEAST_BOX_WIDTH) {
      const box = { frame: null, cost, children: () => [] };
      placed.push({
        box,
        path: [...parent.path, ""],
        left,
        width,
        summed: narrow.length,
      });
    }
  }
  return placed.slice(1);
}

/**
 * @param {FlameGraph} graph
 * @param {PlacedBox} placed
 * @returns {Element}
 */
function drawBox(graph, { box, path, left, width, summed }) {
  const all = { name: "all", short: "all" };
  const { name, short } = graph.names[box.frame?.name] ?? all;
  const place = `left: ${100 * left}%; width: ${100 * width}%; top: ${path.length * FLAME_ROW_HEIGHT}px`;
  if (summed) {
    const title = graph.describe(box.cost);
    return html(
      "span",
      { style: place, title },
      `[${formatCount(summed)} smaller]`,
    );
  }
  const isInlined =
    box.frame && box.members.every((one) => one.frame.isInlined);
  const facts = joinFacts([graph.describe(box.cost), graph.remarkOn(box)]);
  const attributes = {
    id: `box-${path.join(".")}`,
    class: isInlined ? "inlined" : null,
    style: `${place}; --heat: ${graph.colorOf(box)}`,
    title: `${name}\n${facts}`,
  };
  return stateLink({ zoom: path.join(".") }, attributes, short);
}

/**
 * @param {FlameGraph} graph
 * @param {() => void} highlight Shows the search of the URL.
 * @param {Element} status
 * @returns {Element}
 */
function flameControls(graph, highlight, status) {
  const search = html("input", {
    id: "find",
    type: "search",
    placeholder: "Highlight a name",
    "aria-label": "Highlight frames",
    value: route.query.get("find"),
    // Drawing the view again would take the caret away, or the box being clicked.
    input: (event) => {
      amendRoute({ find: event.target.value });
      highlight();
    },
  });
  const direction = switchLinks(
    "inverted",
    [
      [null, "Top down"],
      ["1", "Inverted"],
    ],
    { zoom: null },
  );
  return html(
    "div",
    { class: "controls" },
    spendingSwitch(),
    direction,
    graph.control,
    search,
    status,
  );
}

/**
 * @param {FlameGraph} graph
 * @param {FlameBox} box
 * @returns {Element}
 */
function describeBox(graph, box) {
  const amount = joinFacts([graph.describe(box.cost), graph.remarkOn(box)]);
  if (box.frame == null) {
    return html(
      "p",
      { id: "zoomed", class: "faint" },
      `${amount}. Click a box to zoom in and to get to its source. Its colour is of what it spends itself, and italics are inlined.`,
    );
  }
  const { short } = graph.names[box.frame.name];
  return html(
    "p",
    { id: "zoomed" },
    `${amount} in `,
    linkHosts(box.members, short, graph.describe),
    linkSource(graph.withLines(box)),
  );
}
