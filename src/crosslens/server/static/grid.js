// Tiles, moving among them by keyboard, and labelling a selection of them.
import { openDetail } from "./detail.js";
import { $, about, api, counted, element, reporting, thumbnail, toast } from "./shared.js";

const selected = new Set();
const bar = $("#labelling");
let lastPicked;

export function tile(item, onOpen) {
  const name = item.text ?? item.captions[0] ?? item.id;
  const shape = item.width ? Math.min(3, Math.max(0.45, item.width / item.height)) : 1;
  const showName = (event) => event.target.replaceWith(item.text ? "" : name);
  const picture = element("img", { src: thumbnail(item), alt: item.text ? "" : name, loading: "lazy", onerror: showName });
  const made = element(
    "li",
    { class: "tile", "--shape": shape },
    element("button", { class: "open", onclick: () => (onOpen?.(item), openDetail(made)) }, picture, item.text),
    !about.public && element("input", { type: "checkbox", class: "pick", "aria-label": `Select ${name}`, onclick: pick }),
    element("span", { class: "marks" }),
  );
  made.item = item;
  paint(made);
  return made;
}

export const grid = (items, label) => element("ul", { class: "grid", "aria-label": label }, items.map((item) => tile(item)));

function paint(one) {
  const { item } = one;
  $(".marks", one).textContent = item.text ? "" : [item.weak && "weak", ...item.labels].filter(Boolean).join(" · ");
  if (!about.public) $(".pick", one).checked = selected.has(item.id);
}

function repaint() {
  document.querySelectorAll(".tile").forEach(paint);
  bar.hidden = !selected.size;
  document.body.classList.toggle("selecting", selected.size > 0);
  $("strong", bar).textContent = `${selected.size} selected`;
}

function pick(event) {
  const one = event.target.closest(".tile");
  const tiles = [...one.parentElement.children];
  const other = event.shiftKey && tiles.includes(lastPicked) ? lastPicked : one;
  const [first, last] = [tiles.indexOf(one), tiles.indexOf(other)].sort((a, b) => a - b);
  for (const { item } of tiles.slice(first, last + 1)) selected[event.target.checked ? "add" : "delete"](item.id);
  lastPicked = one;
  repaint();
}

bar.addEventListener("reset", () => (selected.clear(), repaint()));

bar.addEventListener("submit", reporting(async (event) => {
  const label = bar.elements.label.value.trim();
  const adding = event.submitter?.value !== "remove";
  await api("labels", { ids: [...selected], [adding ? "add" : "remove"]: [label] });
  for (const { item } of document.querySelectorAll(".tile")) {
    if (!selected.has(item.id)) continue;
    item.labels = item.labels.filter((other) => other.toLowerCase() !== label.toLowerCase()).concat(adding ? [label] : []);
  }
  toast(`${adding ? "Added" : "Removed"} “${label}” ${adding ? "to" : "from"} ${counted(selected.size, "photo")}`);
  bar.reset();
  dispatchEvent(new Event("changed"));
}));

function neighbour(from, key) {
  if (key === "ArrowLeft") return from.previousElementSibling;
  if (key === "ArrowRight") return from.nextElementSibling;
  const middle = (one) => one.offsetLeft + one.offsetWidth / 2;
  const beyond = [...from.parentElement.children].filter((one) => Math.sign(one.offsetTop - from.offsetTop) === (key === "ArrowDown" ? 1 : -1));
  const distance = (one) => 10 * Math.abs(one.offsetTop - from.offsetTop) + Math.abs(middle(one) - middle(from));
  return beyond.sort((a, b) => distance(a) - distance(b))[0];
}

document.addEventListener("keydown", (event) => {
  const from = event.target.closest(".tile");
  if (!from || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "x") $(".pick", from)?.click();
  if (event.key.startsWith("Arrow")) {
    event.preventDefault();
    neighbour(from, event.key)?.firstChild.focus();
  }
});
