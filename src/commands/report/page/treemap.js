// Draws the treemap, in which a function's area is its share of the
// cost.

/**
 * @typedef {object} TreemapItem
 * @property {number} weight
 * @property {ReportedFunction | null} function Null for the item that stands for
 *   all others.
 */

/**
 * @typedef {object} Tile An item's rectangle, in pixels.
 * @property {TreemapItem} item
 * @property {number} x
 * @property {number} y
 * @property {number} width
 * @property {number} height
 */

/** This is also the height of `#treemap` in the style sheet. */
const TREEMAP_HEIGHT = 340;
const MIN_TREEMAP_WIDTH = 320;
const MAX_TILES = 1500;
/** A function gets a tile if it has more than the total divided by this. */
const MIN_SHARE_DIVISOR = 20000;
const MIN_LABELLED_TILE = { width: 44, height: 30 };
const OTHERS_COLOR = "#e4e7ec";

/**
 * @param {PageData} data
 * @param {(listed: ReportedFunction) => void} onOpen
 */
function showTreemap(data, onOpen) {
  const container = byId("treemap");
  const width = Math.max(container.clientWidth, MIN_TREEMAP_WIDTH);
  const total = data.wholeCost;
  const items = treemapItems(data.functions, total);

  for (const tile of squarify(items, width, TREEMAP_HEIGHT)) {
    const { weight, function: listed } = tile.item;
    const label = `${formatPercent(weight, total)} ${listed?.name ?? "all others"}`;
    const heat = Math.sqrt(weight / items[0].weight);
    const color = listed ? heatColor(heat) : OTHERS_COLOR;
    const style = `${tilePosition(tile, width)};background:${color}`;

    const element = drawTile(tile, label, style);
    if (listed) {
      element.addEventListener("click", () => onOpen(listed));
    }
    container.append(element);
  }
}

/**
 * @param {ReportedFunction[]} functions
 * @param {number} total The cost of the whole profile.
 * @returns {TreemapItem[]}
 */
function treemapItems(functions, total) {
  /** @type {TreemapItem[]} */
  const items = functions
    .map((listed) => ({ weight: listed.cost ?? 0, function: listed }))
    .filter((item) => item.weight > total / MIN_SHARE_DIVISOR)
    .slice(0, MAX_TILES);

  const othersWeight = total - totalWeight(items);
  if (othersWeight > 0) {
    items.push({ weight: othersWeight, function: null });
  }
  return items;
}

/**
 * @param {TreemapItem[]} items
 * @returns {number}
 */
function totalWeight(items) {
  return items.reduce((sum, item) => sum + item.weight, 0);
}

/**
 * Fills a rectangle with tiles, a strip at a time along the shorter side of the
 * space that is left.
 * @param {TreemapItem[]} items
 * @param {number} width
 * @param {number} height
 * @returns {Tile[]}
 */
function squarify(items, width, height) {
  const areaPerWeight = (width * height) / totalWeight(items);
  const areas = items.map((item) => item.weight * areaPerWeight);
  const tiles = [];
  let left = 0;
  let top = 0;

  while (tiles.length < items.length) {
    const isVertical = width - left > height - top;
    const stripLength = isVertical ? height - top : width - left;
    const { end, thickness } = chooseStrip(areas, tiles.length, stripLength);

    let offset = 0;
    for (let index = tiles.length; index < end; index++) {
      const item = items[index];
      const length = areas[index] / thickness;
      if (isVertical) {
        tiles.push({
          item,
          x: left,
          y: top + offset,
          width: thickness,
          height: length,
        });
      } else {
        tiles.push({
          item,
          x: left + offset,
          y: top,
          width: length,
          height: thickness,
        });
      }
      offset += length;
    }

    if (isVertical) {
      left += thickness;
    } else {
      top += thickness;
    }
  }
  return tiles;
}

/**
 * Adds tiles to a strip for as long as that makes them squarer.
 * @param {number[]} areas
 * @param {number} start The index of the strip's first tile.
 * @param {number} stripLength
 * @returns {{end: number, thickness: number}} `end` is the index after the
 *   strip's last tile.
 */
function chooseStrip(areas, start, stripLength) {
  const largest = areas[start];
  let stripArea = largest;
  let end = start + 1;

  while (end < areas.length) {
    const grownArea = stripArea + areas[end];
    const ratio = worstAspectRatio(
      largest,
      areas[end - 1],
      stripArea / stripLength,
    );
    const grownRatio = worstAspectRatio(
      largest,
      areas[end],
      grownArea / stripLength,
    );
    const isSquarer = grownRatio <= ratio;
    if (!isSquarer) {
      break;
    }
    stripArea = grownArea;
    end++;
  }
  return { end, thickness: stripArea / stripLength };
}

/**
 * The aspect ratio of the least square tile in a strip.
 * @param {number} largestArea
 * @param {number} smallestArea
 * @param {number} thickness
 * @returns {number}
 */
function worstAspectRatio(largestArea, smallestArea, thickness) {
  const squareArea = thickness ** 2;
  return Math.max(largestArea / squareArea, squareArea / smallestArea);
}

/**
 * Horizontal measures are in percent, so that the map follows the window's
 * width.
 * @param {Tile} tile
 * @param {number} mapWidth
 * @returns {string} CSS declarations.
 */
function tilePosition(tile, mapWidth) {
  const left = (100 * tile.x) / mapWidth;
  const width = (100 * tile.width) / mapWidth;
  return `left:${left}%;top:${tile.y}px;width:${width}%;height:${tile.height}px`;
}

/**
 * @param {Tile} tile
 * @param {string} label
 * @param {string} style
 * @returns {Element}
 */
function drawTile(tile, label, style) {
  const isTiny =
    tile.width < MIN_LABELLED_TILE.width ||
    tile.height < MIN_LABELLED_TILE.height;
  if (isTiny) {
    return html("div", { title: label, class: "tiny", style });
  }
  return html("div", { title: label, style }, label);
}
