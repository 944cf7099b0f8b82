// The search box and its options, which write to the address and read from it.
import { showResults } from "./results.js";
import { $, about, address, changeAddress, element, toast } from "./shared.js";

const box = $("#search").elements.q;
const options = $("#options");
const example = $("#example");
const LARGEST_IMAGE = 35e6;
let dropped; // an outside image cannot live in the address
let typing = false;
let isKeystroke = false;
let timer;

export function showSearch() {
  const asked = address();
  if (!asked.has("image") || asked.has("like")) dropped = null;
  if (!timer) [box.value, options.elements.not.value] = [asked.get("q") ?? "", asked.get("not") ?? ""];
  options.elements.target.value = asked.get("target") ?? "images";
  const filters = asked.getAll("where");
  const without = (one) => () => changeAddress({ where: filters.filter((other) => other !== one) });
  $("#filters").replaceChildren(...filters.map((one) =>
    element("span", { class: "chip" }, one, element("button", { type: "button", "aria-label": `Remove ${one}`, onclick: without(one) }, "×"))));
  example.hidden = !dropped && !asked.has("like");
  if (!example.hidden) $("img", example).src = dropped?.preview ?? `api/thumbnail?${new URLSearchParams({ id: asked.get("like") })}`;
  document.title = [asked.get("q"), "crosslens"].filter(Boolean).join(" · ");
  showResults(dropped?.content, { log: !isKeystroke });
}

// One burst of typing is one step in the browser's history.
function commit() {
  clearTimeout(timer);
  timer = null;
  changeAddress({ q: box.value, not: options.elements.not.value }, { replace: typing });
  typing = true;
}

// Half a query is no search worth logging, unless a hit is clicked.
function commitKeystroke() {
  isKeystroke = true;
  commit();
  isKeystroke = false;
}

for (const input of [box, options.elements.not]) {
  input.addEventListener("input", () => (clearTimeout(timer), (timer = setTimeout(commitKeystroke, 140))));
  input.addEventListener("blur", () => (timer && commit(), (typing = false)));
}
addEventListener("popstate", () => (typing = false));

$("#search").addEventListener("submit", (event) => (event.preventDefault(), commit(), (typing = false)));

options.addEventListener("submit", (event) => {
  event.preventDefault();
  const added = options.elements.filter.value.trim();
  options.elements.filter.value = "";
  if (added) changeAddress({ where: [...address().getAll("where"), added] });
});

$(".switch").hidden = !about.captions;
$(".switch").addEventListener("change", ({ target }) => changeAddress({ target: target.value === "texts" && "texts" }));
$("button", example).addEventListener("click", () => changeAddress({ like: null, image: null }));

function searchWith(file) {
  if (!file) return;
  if (file.size > LARGEST_IMAGE) return toast("That file is over 35 MB. Use a smaller copy.");
  const reader = new FileReader();
  reader.onload = () => {
    URL.revokeObjectURL(dropped?.preview);
    dropped = { content: reader.result, preview: URL.createObjectURL(file) };
    changeAddress({ image: "dropped", like: null });
  };
  reader.readAsDataURL(file);
}

$("#choose-image").addEventListener("click", () => $("#image-file").click());
$("#image-file").addEventListener("change", ({ target }) => (searchWith(target.files[0]), (target.value = "")));
addEventListener("paste", (event) => searchWith(event.clipboardData.files[0]));
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dropping", name === "dragover");
    if (name === "drop") searchWith(event.dataTransfer.files[0]);
  });
}

addEventListener("keydown", (event) => {
  const toBox = event.key === "/" && !event.target.matches("input, select");
  const toResults = event.key === "ArrowDown" && event.target === box;
  if (toBox || toResults) {
    event.preventDefault();
    (toBox ? box : $("#results .open"))?.focus();
  }
});
