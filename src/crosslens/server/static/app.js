// Chooses the view from the address, and follows the background jobs.
import { grid } from "./grid.js";
import { showLearn, showTraining } from "./learn.js";
import { isSparse } from "./results.js";
import { showSearch } from "./search.js";
import { $, about, address, api, element, go, toast } from "./shared.js";

const SKIPS_SHOWN = 1000;
const views = { search: showSearch, learn: showLearn, duplicates: showDuplicates, skipped: showSkipped };
const currentView = () => (!about.public && Object.hasOwn(views, address().get("view")) ? address().get("view") : "search");

async function fill(view, empty, load) {
  const place = $(`#view-${view} > div`);
  place.replaceChildren(element("p", { class: "soft" }, "Looking…"));
  const parts = await load().catch((error) => [element("p", { class: "error" }, error.message)]);
  place.replaceChildren(...(parts.length ? parts : [element("p", { class: "soft" }, empty)]));
}

function showDuplicates() {
  return fill("duplicates", "No two images are near-identical.", async () => (await api("duplicates")).flatMap((group) =>
    [element("p", { class: "soft" }, group.slice(0, 20).map((item) => item.id).join(" · ")), grid(group.slice(0, 20), "A group")]));
}

function showSkipped() {
  return fill("skipped", "Every file was read.", async () => {
    const { skipped } = await api("status");
    const cards = skipped.slice(0, SKIPS_SHOWN).map(({ path, reason }) =>
      element("div", { class: "card" }, element("p", {}, path), element("p", { class: "soft" }, reason)));
    const rest = skipped.length > SKIPS_SHOWN ? " crosslens status lists them all." : "";
    return cards.length ? [element("p", {}, `These are tried again each time their source is indexed.${rest}`), ...cards] : [];
  });
}

async function route() {
  const view = currentView();
  for (const name of Object.keys(views)) {
    $(`#view-${name}`).hidden = name !== view;
    $(`nav [data-view=${name}]`).ariaCurrent = name === view ? "page" : null;
  }
  try {
    await views[view]();
  } catch (error) {
    toast(error.message);
  }
}

function showIndexing({ state, stage, done, total, error }) {
  const banner = $("#indexing");
  const count = total ? `: ${done.toLocaleString("en")} of ${total.toLocaleString("en")}` : "…";
  banner.hidden = state === "done";
  $("span", banner).textContent = state === "failed" ? `Indexing stopped. ${error}` : stage + count;
  $("progress", banner).hidden = state === "failed";
  if (total) $("progress", banner).value = done / total;
  else $("progress", banner).removeAttribute("value");
}

async function offerHints() {
  const { labels, fields } = await api("status");
  const choices = (values) => values.slice(0, 500).map((value) => element("option", { value }));
  $("#known-labels").replaceChildren(...choices(Object.keys(labels)));
  $("#filter-hints").replaceChildren(...choices([...fields.map((name) => `${name}=`), ...Object.keys(labels).map((name) => `label=${name}`)]));
}

const seen = {};
let nextLook;
async function followJobs() {
  const jobs = await api("jobs").catch(() => null);
  for (const [kind, show] of [["index", showIndexing], ["train", showTraining]]) {
    const job = jobs?.findLast((one) => one.kind === kind);
    const before = seen[kind];
    if (!job || JSON.stringify(job) === JSON.stringify(before)) continue;
    show((seen[kind] = job));
    const ended = job.state !== "running" && before !== undefined;
    if (ended) offerHints();
    if (kind === "train" ? ended && currentView() === "learn" : currentView() === "search" && isSparse() && !$("#detail").open) route();
  }
  clearTimeout(nextLook);
  if (!jobs || jobs.some((job) => job.state === "running")) nextLook = setTimeout(followJobs, jobs ? 700 : 3000);
}

for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => (event.preventDefault(), go(new URL(link.href).searchParams)));
}
for (const name of ["popstate", "navigated"]) addEventListener(name, route);
$("nav").hidden = about.public;
route();
if (!about.public) {
  addEventListener("changed", () => (followJobs(), offerHints()));
  dispatchEvent(new Event("changed"));
}
