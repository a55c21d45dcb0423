// The timeline above every view: when each thread ran and waited. A drag, or the
// arrow keys on either end, choose a stretch of time.

/** Further threads share one lane. */
const MOST_LANES = 6;
/** Shift and the page keys move an end by this many slices. */
const LONG_STEP = 10;
/** A pointer that moved fewer pixels has clicked, and not dragged. */
const LEAST_DRAG = 3;
/** Of a lane, so that a thread that mostly waits is still seen to run. */
const LEAST_HEIGHT = 0.15;
const LANE_KINDS = /** @type {const} */ (["cost", "wait", "idle"]);

/**
 * @typedef {object} Lane Each amount is by slice, from the first on.
 * @property {number[]} tids
 * @property {Float64Array} cost
 * @property {Float64Array} wait
 * @property {Float64Array} idle
 */

/** The filters that the lanes were drawn for. */
let drawnLanes = "";

function setUpTimeline() {
  const slices = samples?.slices;
  if (!slices) {
    return;
  }
  const ends = [drawEnd("first", slices), drawEnd("end", slices)];
  const track = html(
    "div",
    {
      id: "track",
      pointerdown: (event) => drag(/** @type {PointerEvent} */ (event), slices),
    },
    html("div", { id: "lanes" }),
    html("div", { id: "range" }, ends),
  );
  byId("timeline").append(
    html("summary", {}, "Timeline", drawTimelineKey(slices)),
    html(
      "div",
      { class: "lanes" },
      html("div", { id: "lane-names" }),
      track,
      drawAxis(slices),
    ),
  );
}

/** @returns {Element | null} What was given up for the sake of the file's size. */
function noteOnSamples() {
  const command = `report ${data.folder} --time START,END`;
  if (data.hasSamples && !samples) {
    const sentence =
      "The timeline and the choice of a thread were left out, to keep this file small.";
    return missing(sentence, `${command} --tid THREAD`);
  }
  if (!samples?.isCoarsened) {
    return null;
  }
  return missing(
    samples.slices
      ? "The timeline has longer steps, to keep this file small. For a closer look:"
      : "The timeline was left out, to keep this file small.",
    command,
  );
}

/** @param {Slices} slices */
function drawTimelineKey({ width }) {
  const labels = {
    cost: data.profile.unit === "nanoseconds" ? "on the CPU" : costHeading(),
    wait: "waiting",
    idle: "idle",
  };
  const kinds = hasWaits() ? LANE_KINDS : LANE_KINDS.slice(0, 1);
  const step = width < 1e9 ? `${width / 1e6} ms` : `${width / 1e9} s`;
  return html(
    "span",
    { class: "faint" },
    kinds.map((kind) => html("span", { class: `key ${kind}` }, labels[kind])),
    html("span", {}, `Drag to choose a time, in steps of ${step}.`),
  );
}

/** @param {Slices} slices */
function drawAxis({ first, end }) {
  const steps = [1, 2, 5, 10, 20, 50, 100, 200, 500];
  const step = steps.find((one) => (end - first) / one <= 8) ?? end - first;
  const marks = [];
  for (let at = Math.ceil(first / step) * step; at < end; at += step) {
    const style = `left: ${(100 * (at - first)) / (end - first)}%`;
    marks.push(html("span", { style }, `${secondsAt(at)} s`));
  }
  return html("div", { id: "axis", class: "faint" }, marks);
}

function showTimeline() {
  if (!samples?.slices) {
    return;
  }
  // A change is of whole runs, and its verdict comes first.
  byId("timeline").hidden = route.view === "change";
  const filters = `${part.thread} ${chosenBinary()}`;
  if (filters !== drawnLanes) {
    drawnLanes = filters;
    drawLanes(sumLanes(samples, samples.slices), samples.slices);
  }
  showRange(part.range, samples.slices);
}

/**
 * @param {Samples} all
 * @param {Slices} slices
 * @returns {Lane[]} Those of the costliest threads and the chosen one, and then
 *   one of the others.
 */
function sumLanes(all, { first, end }) {
  const tids = threadIds();
  const apart = tids.length <= MOST_LANES ? MOST_LANES : MOST_LANES - 1;
  const byLane = Map.groupBy(tids, (tid, rank) =>
    rank < apart || tid === part.thread ? tid : null,
  );
  const lanes = ranked(byLane, ([tid]) => (tid == null ? 0 : 1)).map(
    ([, members]) => ({
      tids: members,
      cost: new Float64Array(end - first),
      wait: new Float64Array(end - first),
      idle: new Float64Array(end - first),
    }),
  );
  const lanesByThread = new Map(
    lanes.flatMap((lane) => lane.tids.map((tid) => [tid, lane])),
  );
  const binary = chosenBinary();
  forEachCell(all, ({ tid, slice, cost, wait }, { place, isIdle }) => {
    const lane = lanesByThread.get(tid);
    if (lane && slice != null && (binary == null || place === binary)) {
      lane.cost[slice - first] += cost;
      lane[isIdle ? "idle" : "wait"][slice - first] += wait;
    }
  });
  return lanes;
}

/**
 * @param {Lane[]} lanes
 * @param {Slices} slices
 */
function drawLanes(lanes, slices) {
  const peak = Math.max(1, ...lanes.map(({ cost }) => Math.max(...cost)));
  const busy = data.profile.unit === "nanoseconds" ? slices.width : peak;
  byId("lanes").replaceChildren(
    ...lanes.map((lane) => drawLane(lane, busy, slices.width)),
  );
  byId("lane-names").replaceChildren(...lanes.map(drawLaneName));
}

/** @param {Lane} lane */
function drawLaneName({ tids }) {
  if (tids.length > 1) {
    return html("span", { class: "faint" }, plural(tids.length, "other"));
  }
  const isChosen = tids[0] === part.thread;
  const attributes = {
    id: `lane-${tids[0]}`,
    title: isChosen ? "Show all threads" : "Show only this thread",
    "aria-current": isChosen ? "true" : null,
  };
  const changes = { thread: isChosen ? null : tids[0], page: null };
  return stateLink(changes, attributes, threadName(tids[0]));
}

/**
 * The kinds are stacked. A lane is full where its thread did nothing else or,
 * if it has several, where they did the most.
 * @param {Lane} lane
 * @param {number} busy The cost of a slice in which one thread only ran.
 * @param {number} width
 */
function drawLane(lane, busy, width) {
  const units = { cost: busy, wait: width, idle: width };
  let below = lane.cost.map(() => 0);
  const tops = LANE_KINDS.map((kind) => {
    below = below.map((sum, slice) => sum + lane[kind][slice] / units[kind]);
    return below;
  });
  const full = lane.tids.length > 1 ? Math.max(1, ...below) : 1;
  const areas = LANE_KINDS.map((kind, layer) => {
    const steps = [...tops[layer]].map((top, slice) => {
      const least = lane.cost[slice] > 0 ? LEAST_HEIGHT : 0;
      return `V${(1 - clamp(top / full, least, 1)).toFixed(2)}h1`;
    });
    return svg("path", { class: kind, d: `M0,1${steps.join("")}V1z` });
  });
  const isHidden = part.thread != null && !lane.tids.includes(part.thread);
  const attributes = {
    viewBox: `0 0 ${below.length} 1`,
    preserveAspectRatio: "none",
    class: isHidden ? "hidden-thread" : null,
    "aria-hidden": "true",
  };
  return svg("svg", attributes, areas.reverse());
}

/**
 * @param {SliceRange | null} range
 * @param {Slices} slices
 */
function showRange(range, slices) {
  const shown = within(range, slices);
  const percent = (/** @type {number} */ count) =>
    `${(100 * count) / (slices.end - slices.first)}%`;
  const { style } = byId("range");
  style.left = percent(shown.first - slices.first);
  style.width = percent(shown.end - shown.first);
  for (const side of /** @type {const} */ (["first", "end"])) {
    const seconds = secondsAt(shown[side]);
    byId(`range-${side}`).setAttribute("aria-valuenow", String(seconds));
    byId(`range-${side}`).setAttribute("aria-valuetext", `${seconds} seconds`);
  }
}

/**
 * @param {SliceRange | null} range
 * @param {Slices} slices
 * @returns {SliceRange} At least one slice of the run.
 */
function within(range, slices) {
  const wanted = range ?? slices;
  const first = clamp(wanted.first, slices.first, slices.end - 1);
  return { first, end: clamp(wanted.end, first + 1, slices.end) };
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
function clamp(value, least, most) {
  return Math.min(most, Math.max(least, value));
}

/**
 * @param {SliceRange | null} range
 * @param {Slices} slices
 * @returns {string} The URL that chooses it. All slices are the whole run.
 */
function rangeUrl(range, { first, end }) {
  const isPart = range != null && (range.first > first || range.end < end);
  return urlWith({ time: isPart ? timeArgument(range) : null, page: null });
}

/**
 * @param {"first" | "end"} side
 * @param {Slices} slices
 */
function drawEnd(side, slices) {
  return html("span", {
    id: `range-${side}`,
    role: "slider",
    tabindex: 0,
    "aria-label": side === "first" ? "Start of the time" : "End of the time",
    "aria-valuemin": secondsAt(slices.first),
    "aria-valuemax": secondsAt(slices.end),
    keydown: (event) =>
      moveEnd(/** @type {KeyboardEvent} */ (event), side, slices),
  });
}

/**
 * @param {KeyboardEvent} event
 * @param {"first" | "end"} side
 * @param {Slices} slices
 */
function moveEnd(event, side, slices) {
  const step = event.shiftKey ? LONG_STEP : 1;
  /** @type {Record<string, number | undefined>} */
  const moves = {
    ArrowLeft: -step,
    ArrowDown: -step,
    ArrowRight: step,
    ArrowUp: step,
    PageDown: -LONG_STEP,
    PageUp: LONG_STEP,
    Home: -Infinity,
    End: Infinity,
  };
  const move = moves[event.key];
  const isBrowsers = event.altKey || event.ctrlKey || event.metaKey;
  if (isBrowsers || (move == null && event.key !== "Escape")) {
    return;
  }
  event.preventDefault();
  // A key may repeat before the last URL has been shown.
  readRoute();
  const chosen = rangeOfRoute(slices);
  const range = within(chosen, slices);
  range[side] =
    side === "first"
      ? clamp(range.first + (move ?? 0), slices.first, range.end - 1)
      : clamp(range.end + (move ?? 0), range.first + 1, slices.end);
  const url = rangeUrl(move == null ? null : range, slices);
  // Back leaves the choice in one step, and not key by key.
  if (chosen) {
    location.replace(url);
  } else {
    location.assign(url);
  }
}

/**
 * From an end of the range, a drag moves that end. From elsewhere it starts anew.
 * @param {PointerEvent} press
 * @param {Slices} slices
 */
function drag(press, slices) {
  if (press.button !== 0) {
    return;
  }
  const track = byId("track");
  const edgeAt = (/** @type {PointerEvent} */ { clientX }) => {
    const { left, width } = track.getBoundingClientRect();
    const share = clamp((clientX - left) / width, 0, 1);
    return slices.first + Math.round(share * (slices.end - slices.first));
  };
  const before = within(part.range, slices);
  let anchor = edgeAt(press);
  if (press.target === byId("range-first")) {
    anchor = before.end;
  } else if (press.target === byId("range-end")) {
    anchor = before.first;
  }
  const rangeTo = (/** @type {PointerEvent} */ event) => {
    if (Math.abs(event.clientX - press.clientX) < LEAST_DRAG) {
      return part.range;
    }
    const edges = [anchor, edgeAt(event)];
    const range = { first: Math.min(...edges), end: Math.max(...edges) };
    return within(range, slices);
  };

  track.setPointerCapture(press.pointerId);
  track.onpointermove = (event) => showRange(rangeTo(event), slices);
  track.onpointerup = track.onpointercancel = (event) => {
    track.onpointermove = track.onpointerup = track.onpointercancel = null;
    const range = event.type === "pointerup" ? rangeTo(event) : part.range;
    showRange(range, slices);
    if (range !== part.range) {
      location.assign(rangeUrl(range, slices));
    }
  };
}
