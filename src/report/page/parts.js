// What several views show alike: costs, links, and pages of rows.

const ROWS_PER_PAGE = 200;

/**
 * @param {string} label
 * @returns {string} A heading for counts.
 */
function countHeading(label) {
  return data.profile.isEstimated ? `${label} (estimated)` : label;
}

/** @returns {string} */
function costHeading() {
  const { unit, hasPlainSamples } = data.profile;
  if (!hasPlainSamples) {
    return countHeading(unit);
  }
  return unit === "nanoseconds" ? "time" : unit;
}

/** @returns {string} */
function inclusiveHeading() {
  return data.profile.isInclusiveEstimated
    ? "inclusive (estimated)"
    : "inclusive";
}

/**
 * @param {Count} cost
 * @returns {string}
 */
function formatCost(cost) {
  return data.profile.unit === "nanoseconds"
    ? formatTime(cost)
    : formatCount(cost);
}

/**
 * @param {Count} cost
 * @returns {string} Its share of the whole run, or of the chosen part.
 */
function formatShare(cost) {
  return cost == null ? "?" : formatPercent(cost, data.profile.wholeCost);
}

/** @returns {Element} */
function noteOnCosts() {
  return note(
    "Self is what a function's own code takes. Inclusive adds all that it calls.",
  );
}

/**
 * @param {RunFunction | string} target A name if the function is not listed.
 * @param {bigint | null} at
 * @returns {Element}
 */
function functionLink(target, at = null) {
  if (typeof target === "string") {
    return html("span", { class: "faint" }, target);
  }
  return html(
    "a",
    { href: functionUrl(target, at), title: target.name },
    target.short,
  );
}

/**
 * @param {number} binary
 * @param {bigint | null} address
 * @returns {Element} Its function, with the offset if it is past the start.
 */
function placeLink(binary, address) {
  const owner = functionAt(binary, address);
  if (!owner) {
    return functionLink(
      address == null ? "[outside the binary]" : `0x${address.toString(16)}`,
    );
  }
  const offset = address - owner.address;
  if (offset === 0n) {
    return functionLink(owner);
  }
  const link = functionLink(owner, address);
  const isInColdPart = offset < 0n || offset >= owner.parts[0][1];
  link.append(
    isInColdPart
      ? ` at 0x${address.toString(16)}`
      : `+0x${offset.toString(16)}`,
  );
  return link;
}

/**
 * @param {string} path Of a source file.
 * @returns {string} Its name, with as many folders as tell it from its namesakes.
 */
function shortPath(path) {
  const namesakes = data.sourcesByName.get(fileName(path)) ?? [];
  const parts = path.split("/");
  for (let count = 1; count < parts.length; count++) {
    const ending = parts.slice(-count).join("/");
    const isAlike = (other) => other !== path && other.endsWith(`/${ending}`);
    if (!namesakes.some(isAlike)) {
      return ending;
    }
  }
  return path;
}

/**
 * @param {string} path
 * @param {number | null} line Code on no line has nothing to link to.
 * @param {number | null} binary With `at`, the instruction to open it at.
 * @param {bigint | null} at
 * @returns {Element}
 */
function lineLink(path, line, binary = null, at = null) {
  const attributes = { title: path, class: "place" };
  const label = `${shortPath(path)}:${line ?? "?"}`;
  if (line == null) {
    return html("span", attributes, label);
  }
  const instruction = at == null ? {} : { binary, at: at.toString(16) };
  const href = urlOf("source", { file: path, line, ...instruction });
  return html("a", { ...attributes, href }, label);
}

/**
 * Says what is missing, and which command shows it.
 * @param {string} sentence
 * @param {string} command Without the program's name.
 * @returns {Element}
 */
function missing(sentence, command) {
  return html(
    "p",
    { class: "faint missing" },
    `${sentence} `,
    html("code", {}, `dynoscope ${command}`),
  );
}

/**
 * @param {number} binary
 * @returns {string} The arguments that name it in the output folder.
 */
function folderArguments(binary) {
  const choice =
    data.binaries.length > 1
      ? ` --binary ${data.binaries[binary].argument}`
      : "";
  return data.folder + choice;
}

/**
 * @param {RunFunction} owner
 * @returns {string}
 */
function showCommand(owner) {
  return `show ${folderArguments(owner.binary)} 0x${owner.address.toString(16)}`;
}

/**
 * @param {string[]} caveats
 * @returns {Element[]}
 */
function warnings(caveats) {
  return caveats.map((caveat) =>
    html("p", { class: "warning" }, withCode(caveat)),
  );
}

/**
 * Links of which one is the current state.
 * @param {string} name The part of the URL that they set.
 * @param {[string | null, string][]} choices A value and its label.
 * @param {Query} resets What else they change.
 * @returns {Element}
 */
function switchLinks(name, choices, resets = {}) {
  const links = choices.map(([value, label]) => {
    const current = route.query.get(name) === value ? "true" : null;
    const attributes = { id: `${name}-${value}`, "aria-current": current };
    return stateLink({ ...resets, [name]: value }, attributes, label);
  });
  return html("span", { class: "switch" }, links);
}

/**
 * A table of the page of items that the URL asks for, between links to others.
 * @template T
 * @param {TableColumn[]} columns
 * @param {T[]} items
 * @param {(item: T) => Children[]} cellsOf
 * @returns {Element[]}
 */
function pagedTable(columns, items, cellsOf) {
  const pages = Math.max(1, Math.ceil(items.length / ROWS_PER_PAGE));
  const page = Math.min(pages, Math.max(1, routeNumber("page") ?? 1));
  const first = (page - 1) * ROWS_PER_PAGE;
  const shown = items.slice(first, first + ROWS_PER_PAGE);
  const table = drawTable(columns, shown.map(cellsOf));
  if (pages === 1) {
    return [table];
  }

  const range = `${formatCount(first + 1)} to ${formatCount(first + shown.length)}`;
  const linkTo = (other, label) =>
    html("a", { href: urlWith({ page: other }) }, label);
  const pager = () =>
    html(
      "p",
      { class: "controls" },
      `${range} of ${formatCount(items.length)}`,
      page > 1 ? linkTo(page - 1, "Previous") : null,
      page < pages ? linkTo(page + 1, "Next") : null,
    );
  return [pager(), table, pager()];
}

/**
 * @template T
 * @param {string} name What the URL calls the list when it is shown whole.
 * @param {T[]} items
 * @param {number} count
 * @returns {[T[], Element | null]} Those to show, and a link to all or to fewer.
 */
function firstFew(name, items, count) {
  if (items.length <= count) {
    return [items, null];
  }
  const isWhole = route.query.has(name);
  const link = stateLink(
    { [name]: isWhole ? null : "all" },
    { id: `all-${name}` },
    isWhole ? "Fewer" : `All ${formatCount(items.length)}`,
  );
  return [isWhole ? items : items.slice(0, count), note(link)];
}

/** A longer listing is shown in stretches of this many rows. */
const ROWS_PER_STRETCH = 600;

/**
 * @param {number} position
 * @param {number} count
 * @returns {[number, number]} The start and end of the stretch to show around a
 *   row. Rows that are close share one, so that the listing seldom shifts.
 */
function stretchAround(position, count) {
  const step = ROWS_PER_STRETCH / 2;
  const aligned = Math.floor(position / step) * step - step / 2;
  const start = Math.max(0, Math.min(aligned, count - ROWS_PER_STRETCH));
  return [start, Math.min(count, start + ROWS_PER_STRETCH)];
}
