// What several views show alike: costs, links, pages of rows, and the legend.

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
  if (cost == null || data.profile.unit !== "nanoseconds") {
    return formatCount(cost);
  }
  return cost < 1e9
    ? `${(cost / 1e6).toFixed(2)} ms`
    : `${(cost / 1e9).toFixed(3)} s`;
}

/**
 * @param {Count} cost
 * @returns {string} Its share of the whole run.
 */
function formatShare(cost) {
  return formatPercent(cost, data.profile.wholeCost);
}

/**
 * @param {Count} cost
 * @returns {string}
 */
function costColor(cost) {
  return heatColor(cost / data.profile.wholeCost);
}

/**
 * @param {Count} cost
 * @returns {Element | null} Its share of the whole run, in its colour.
 */
function shareBadge(cost) {
  const attributes = {
    class: "share",
    style: `background: ${costColor(cost)}`,
  };
  return isPositive(cost) ? html("span", attributes, formatShare(cost)) : null;
}

/** @returns {Element} */
function legend() {
  const steps = [];
  for (let decade = HEAT_DECADES; decade >= 0; decade--) {
    const style = `background: ${heatColor(10 ** -decade)}`;
    steps.push(
      html("span", { class: "share", style }, `${100 / 10 ** decade}%`),
    );
  }
  return html(
    "p",
    { class: "faint legend" },
    "Colour is the share of the whole run: ",
    steps,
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
 * @param {number | null} line
 * @returns {Element}
 */
function lineLink(path, line) {
  const href = urlOf("source", { file: path, line });
  return html(
    "a",
    { href, title: path, class: "place" },
    `${shortPath(path)}:${line ?? "?"}`,
  );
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
  return caveats.map((caveat) => html("p", { class: "warning" }, caveat));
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
    const href = urlWith({ ...resets, [name]: value });
    return html(
      "a",
      { id: `${name}-${value}`, href, "aria-current": current },
      label,
    );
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
