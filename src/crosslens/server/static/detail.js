// One photo, with its words and why it matched.
import { $, changeAddress, element, thumbnail } from "./shared.js";

const dialog = $("#detail");
const percent = (share) => `${Math.round(100 * share)}%`;
let current;

export function openDetail(tile) {
  current = tile;
  const { item } = tile;
  const why = item.explanation;
  const regions = why?.regions ? regionMap(why.regions.flat()) : why && item.segment?.picture === 0 && item.segment.box && matchedBox(item.segment.box);
  const missing = (event) => event.target.parentElement.replaceWith("This item's file is not available.");
  const picture = element("img", { src: thumbnail(item, "large"), alt: item.captions[0] ?? item.id, onerror: missing });
  $(".stage", dialog).replaceChildren(element("div", { class: "photo", "--shape": item.width / item.height || 1 }, picture, regions));
  const facts = { ...item.display, size: item.width && `${item.width} × ${item.height}`, file: item.path };
  $(".about", dialog).replaceChildren(element(
    "div",
    {},
    element("h2", {}, item.id),
    element(
      "div",
      { class: "row" },
      element("button", { class: "primary", onclick: () => leave({ like: item.id, q: null, target: null }) }, "More like this"),
      item.path && element("a", { href: `api/items/${item.key}/original`, target: "_blank" }, "Original"),
    ),
    why && reasons(item, regions),
    section("Captions", item.captions.map((caption) => element("p", {}, caption))),
    section("Keywords", item.keywords.map((word) => chip(word, { q: word, like: null }))),
    section("Labels", item.labels.map((label) => chip(label, { where: `label=${label}`, q: null, like: null }))),
    section("Suggested keywords", item.suggested_keywords.map((word) => chip(word, { q: word, like: null }))),
    section("Details", [element("dl", {}, Object.entries(facts).flatMap(fact))]),
  ));
  for (const button of dialog.querySelectorAll("[data-step]")) button.disabled = !beside(button.dataset.step);
  if (!dialog.open) dialog.showModal();
}

const section = (title, children) => (children.length ? [element("h3", {}, title), ...children] : []);

const chip = (text, changes) => element("button", { class: "chip", onclick: () => leave(changes) }, text);

const fact = ([name, value]) => (value == null ? [] : [element("dt", {}, name), element("dd", {}, [value].flat().join(", "))]);

function regionMap(weights) {
  const cells = weights.map((weight) => element("span", { "--weight": weight / Math.max(...weights) }, percent(weight)));
  return element("div", { class: "regions", role: "img", "aria-label": `Attention by region: ${weights.map(percent)}` }, cells);
}

function matchedBox([x0, y0, x1, y1]) {
  const edges = { "--left": x0, "--top": y0, "--right": 1 - x1, "--bottom": 1 - y1 };
  return element("div", { class: "box", role: "img", "aria-label": "The part that matched", hidden: "", ...edges });
}

function reasons({ explanation: why, weak }, regions) {
  const keywords = Object.entries(why.keywords ?? {}).filter(([, weight]) => weight >= 0.01).sort((a, b) => b[1] - a[1]);
  const met = Object.entries(why.query_words ?? {});
  const toggle = (event) => (regions.hidden = !event.target.checked);
  return section("Why this matched", [
    weak && element("p", { class: "soft" }, "This is only the nearest thing, not a good match."),
    element("div", { class: "split", "--share": percent(why.pixels) }),
    element("p", { class: "legend" }, element("span", {}, `Pixels ${percent(why.pixels)}`), element("span", {}, `Words ${percent(why.words)}`)),
    ...[...met, ...keywords].map(([word, weight]) => element("span", { class: "chip" }, `${word} ${percent(weight)}`)),
    regions && element("p", {}, element("label", {}, element("input", { type: "checkbox", checked: !regions.hidden && "", onchange: toggle }), " Show where it looked")),
  ]);
}

function leave(changes) {
  dialog.close();
  changeAddress(changes);
}

const beside = (step) => (step > 0 ? current.nextElementSibling : current.previousElementSibling);

function move(step) {
  if (beside(step)) openDetail(beside(step));
}

for (const button of dialog.querySelectorAll("[data-step]")) button.addEventListener("click", () => move(button.dataset.step));
$(".close", dialog).addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => current.firstChild.focus());
addEventListener("popstate", () => dialog.close());
addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (dialog.open && step) move(step);
});
