// What the page needs to know of an item or a hit.
import * as format from "./format.js";
import { pulse } from "./state/server.js";

/** Tells hits apart. When captions are ranked, one item can be several hits. */
export const hitId = (hit) => (hit.text ? `${hit.key}.${hit.captions.indexOf(hit.text)}` : String(hit.key));

export const nameOf = (item) => item.text ?? item.captions[0] ?? item.id;

export const priceOf = (item) => item.display.price && format.fieldValue("price", item.display.price);

export const hasPicture = (item) => Boolean(item.width);

export const isVideo = (item) => item.segment?.seconds !== undefined || item.fields.media === "video";

export const shapeOf = (item) => (hasPicture(item) ? item.width / item.height : 1);

/** Returns what tells an item from the other members of its group: fields such as a size, or its file's suffix. */
export function versionOf(item, members) {
  const differs = (name) => members.some((one) => one.display[name] !== item.display[name]);
  const fields = ["color", "colour", "size", "material", "style"].filter(differs).map((name) => item.display[name]);
  return fields.join(" ").trim() || (item.fields.group ? item.id : item.id.split(".").at(-1).toUpperCase());
}

/** Previews the picture and the moment that matched, unless others are given. */
export function thumbnail(item, size = "small", { picture = 0, seconds = 0 } = item.segment ?? {}) {
  // `of` keeps a browser from showing what another collection on this port had under that key.
  const parameters = new URLSearchParams({ size, picture, seconds, of: pulse.peek()?.collection });
  return `api/items/${item.key}/thumbnail?${parameters}`;
}

export const original = (item, picture = 0) => `api/items/${item.key}/original?picture=${picture}`;
