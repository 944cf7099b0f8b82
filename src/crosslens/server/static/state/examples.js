// Searching by an image from outside, or by a picture of the collection.
import { isVideo, thumbnail } from "../items.js";
import { NO_SEARCH, refine } from "./address.js";
import { reporting } from "./messages.js";
import { api } from "./server.js";

const LARGEST_MEGABYTES = 35;

function base64Of(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.indexOf(",") + 1));
    reader.onerror = () => reject(new Error("That file cannot be read."));
    reader.readAsDataURL(blob);
  });
}

/** The server reads formats that a browser cannot, and gives back a JPEG that fits in the address. */
async function shrunk(blob) {
  if (blob.size > LARGEST_MEGABYTES * 1e6)
    throw new Error(`That file is over ${LARGEST_MEGABYTES} MB. Use a smaller copy.`);
  const response = await api("example", { image: await base64Of(blob) }, { raw: true });
  return base64Of(await response.blob());
}

export const exampleSource = (image) => `data:image/jpeg;base64,${image}`;

export const searchByFile = reporting(async (file) => {
  if (!file) return;
  const image = await shrunk(file).catch((error) => {
    throw new Error(`Cannot search by ${file.name}: ${error.message}`);
  });
  refine({ image, like: [], box: "" });
});

/** `shown` is the picture and the moment that the reader sees, and `box` any part of that. */
export const searchByItem = reporting(async (item, shown, box = "") => {
  // An id stands for an item's first picture, so any other goes as an image.
  if (!shown.picture && !isVideo(item)) return refine({ ...NO_SEARCH, like: [item.id], box });
  const response = await api(thumbnail(item, "large", shown).replace("api/", ""), null, { raw: true });
  refine({ ...NO_SEARCH, image: await shrunk(await response.blob()), box });
});
