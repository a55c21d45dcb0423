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

/** @returns {View} */
function flameView() {
  const title = "Flame graph";
  if (data.paths == null) {
    return {
      title,
      content: [
        missing(
          "The output folder has no call paths. Write it again:",
          "analyze BINARY -p PROFILE",
        ),
      ],
    };
  }
  const graph = chosenFlameGraph();
  const frames = readFrames(graph.rows, graph.isFiltered);
  const ancestors = zoomedPath(
    wholeRunBox(frames, route.query.has("inverted")),
  );
  const zoomed = ancestors.at(-1);
  const boxes = [...ancestors, ...placeDescendants(zoomed)];

  const wanted = (route.query.get("find") ?? "").trim().toLowerCase();
  const isMatch = graph.names.map(
    ([name]) => wanted !== "" && name.toLowerCase().includes(wanted),
  );
  const matches = (frame) => isMatch[frame?.name] ?? false;
  const rows = boxes.reduce(
    (most, { path }) => Math.max(most, path.length + 1),
    0,
  );
  const drawing = html(
    "div",
    { id: "flame", style: `height: ${rows * FLAME_ROW_HEIGHT}px` },
    boxes.map((placed) => drawBox(graph, placed, matches(placed.box.frame))),
  );

  const matched =
    wanted === ""
      ? null
      : `Under a match: ${graph.describe(matchedCost(frames, matches))}`;
  return {
    title,
    ignoresFilter: !graph.isFiltered,
    content: [
      flameControls(graph, matched),
      describeBox(graph, zoomed.box),
      drawing,
      graph.notes,
      warnings(data.profile.pathCaveats),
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
    const child = box.children().find(({ frame }) => stepOf(frame) === step);
    if (!child) {
      break;
    }
    placed.push({ box: child, path: [...path, step], left: 0, width: 1 });
  }
  return placed;
}

/**
 * A function can be both called and inlined by one caller.
 * @param {Frame} frame
 * @returns {string}
 */
function stepOf({ name, isInlined }) {
  return isInlined ? `${name}i` : String(name);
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
          path: [...parent.path, stepOf(box.frame)],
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
      const box = {
        frame: null,
        cost,
        selfCost: 0,
        growth: 0,
        children: () => [],
      };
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
 * @param {boolean} isMatch
 * @returns {Element}
 */
function drawBox(graph, { box, path, left, width, summed }, isMatch) {
  const [name, short] = graph.names[box.frame?.name] ?? ["all", "all"];
  const place = `left: ${100 * left}%; width: ${100 * width}%; top: ${path.length * FLAME_ROW_HEIGHT}px`;
  if (summed) {
    const title = graph.describe(box.cost);
    return html(
      "span",
      { style: place, title },
      `[${formatCount(summed)} smaller]`,
    );
  }
  const attributes = {
    id: `box-${path.join(".")}`,
    href: urlWith({ zoom: path.join(".") }),
    class: joinClasses({ match: isMatch, inlined: box.frame?.isInlined }),
    style: `${place}; --heat: ${graph.colorOf(box)}`,
    title: `${name}\n${graph.describe(box.cost)}`,
  };
  return html("a", attributes, short);
}

/**
 * @param {FlameGraph} graph
 * @param {string | null} matched
 * @returns {Element}
 */
function flameControls(graph, matched) {
  const search = html("input", {
    id: "find",
    type: "search",
    placeholder: "Highlight a name",
    "aria-label": "Highlight frames",
    value: route.query.get("find"),
    change: (event) => location.assign(urlWith({ find: event.target.value })),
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
    direction,
    graph.control,
    search,
    html("span", { role: "status" }, matched),
  );
}

/**
 * @param {FlameGraph} graph
 * @param {FlameBox} box
 * @returns {Element}
 */
function describeBox(graph, { frame, cost }) {
  const amount = graph.describe(cost);
  if (frame == null) {
    return note(
      `${amount}. A box zooms in; its colour is of its self cost, and italics are inlined.`,
    );
  }
  const [, short] = graph.names[frame.name];
  const link = functionLink(frame.owner ?? short);
  return html(
    "p",
    { id: "zoomed" },
    frame.isInlined && frame.owner ? `${short}, inlined in ` : null,
    link,
    `: ${amount}`,
  );
}
