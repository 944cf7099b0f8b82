// Where each tile goes. Rows fill the width at about one height, and each picture keeps its shape.
import { shapeOf } from "../items.js";

const [NARROWEST, WIDEST] = [0.5, 2.4];
const [GAP, HEADING, FOOTER, LINE] = [0.25, 3, 3, 5.5]; // rem

/**
 * Returns `tiles`, with a box for each hit, `headings`, and the whole `height`, in pixels.
 * `headingOf` gives the heading that a hit lies under, if any.
 */
export function layOut(hits, { width, rem, headingOf, hasFooter, asList }) {
  const [gap, tiles, headings] = [GAP * rem, [], []];
  const lowest = hits.length && hasFooter(hits[0]) ? 11 : 7; // a title needs some width
  const usualHeight = Math.min(13 * rem, Math.max(width / 2.6, lowest * rem));
  let [top, row, heading] = [0, [], null];

  const shape = (hit) => (asList ? Infinity : hasFooter(hit) ? Math.max(shapeOf(hit), 0.75) : shapeOf(hit));
  const shapes = () => row.map((hit) => Math.min(Math.max(shape(hit), NARROWEST), WIDEST));
  const fillingHeight = () => (width - gap * (row.length - 1)) / shapes().reduce((sum, one) => sum + one);

  function endRow() {
    if (!row.length) return;
    const pictureHeight = asList ? LINE * rem : Math.min(fillingHeight(), usualHeight);
    const footer = !asList && row.some(hasFooter) ? FOOTER * rem : 0;
    let left = 0;
    for (const own of shapes()) {
      const tileWidth = asList ? width : own * pictureHeight;
      tiles.push({ left, top, width: tileWidth, height: pictureHeight + footer, footer });
      left += tileWidth + gap;
    }
    top += pictureHeight + footer + gap;
    row = [];
  }

  for (const hit of hits) {
    const own = headingOf(hit.memberOf ?? hit) ?? heading;
    if (own !== heading) {
      endRow();
      heading = own;
      headings.push({ text: own, top, height: HEADING * rem });
      top += HEADING * rem;
    }
    row.push(hit);
    if (asList || fillingHeight() <= usualHeight) endRow();
  }
  endRow();
  return { tiles, headings, height: top };
}

/** Returns the place of the first tile that ends below a height. */
export function firstBelow(tiles, y) {
  let [low, high] = [0, tiles.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (tiles[middle].top + tiles[middle].height > y) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Returns the place of the nearest tile in the row below or, with a `step` of -1, above. */
export function nearestInNextRow(tiles, place, step) {
  const middle = (tile) => tile.left + tile.width / 2;
  let [nearest, other] = [place, place];
  while (tiles[other]?.top === tiles[place].top) other += step;
  const distance = (one) => Math.abs(middle(tiles[one]) - middle(tiles[place]));
  for (const top = tiles[other]?.top; tiles[other] && tiles[other].top === top; other += step) {
    if (nearest === place || distance(other) < distance(nearest)) nearest = other;
  }
  return nearest;
}
