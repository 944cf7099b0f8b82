// Fetches the search in the address, a page at a time as the reader scrolls.
import { tile } from "./grid.js";
import { $, about, address, api, changeAddress, element } from "./shared.js";

const PAGE = 60;
const LAST_OFFSET = 10000;
const list = $("#results");
let current;

export function showResults(image, { log = true } = {}) {
  current?.stop.abort();
  const asked = address();
  const request = {
    q: asked.get("q")?.trim() || null,
    like: asked.get("like"),
    image,
    exclude: asked.getAll("not"),
    where: asked.getAll("where"),
    target: asked.get("target") ?? "images",
    literal: asked.has("literal") && asked.get("literal") === asked.get("q")?.trim(),
    explain: !about.public,
    log,
  };
  current = { request, searching: Boolean(request.q || request.like || image), offset: 0, stop: new AbortController() };
  list.ariaBusy = "true";
  if (!list.children.length) notice(null, "Loading…");
  loadPage(current);
}

async function fetchPage(search) {
  const { request, offset, stop: { signal } } = search;
  if (!search.searching) {
    const parameters = new URLSearchParams([["k", PAGE], ["offset", offset], ...request.where.map((one) => ["where", one])]);
    return api(`items?${parameters}`, null, { signal });
  }
  const answer = await api("search", { ...request, k: PAGE, cursor: search.answer?.next, query_id: search.id }, { signal });
  [search.id, search.answer] = [answer.query_id, answer];
  return answer.hits;
}

async function loadPage(search) {
  search.loading = true;
  try {
    const items = await fetchPage(search);
    if (search !== current) return;
    if (!search.offset) start(search, items);
    const { id } = search;
    list.append(...items.map((item) => tile(item, () => logClick(search, id, item))));
    search.offset += PAGE;
    search.loading = search.searching ? !search.answer.next || search.offset > LAST_OFFSET : items.length < PAGE;
    // Observing afresh reports the marker again if this page did not push it out of sight.
    nearEnd.disconnect();
    nearEnd.observe($("#more"));
  } catch (error) {
    if (search !== current) return;
    if (!search.offset) list.replaceChildren();
    notice("That did not work", error.message, "Try again", () => (notice(), loadPage(search)));
  }
  list.ariaBusy = "false";
}

function start({ request, searching, answer }, items) {
  list.replaceChildren();
  list.classList.toggle("captions", searching && request.target === "texts");
  scrollTo(0, 0);
  const corrected = answer?.corrected ? `Searched for “${answer.corrected}”. ` : "";
  const understood = corrected + (answer?.understood.length ? `Understood: ${answer.understood.join(", ")}. ` : "");
  const literally = understood ? ["Search the words as typed", () => changeAddress({ literal: request.q })] : [];
  if (searching && (items.length || understood)) {
    const none = items.length ? "These are the nearest results. None is a sure match." : "Nothing passes that.";
    const total = answer.total === 1 ? "1 match" : `${answer.total.toLocaleString("en")} matches`;
    notice(null, understood + (answer.total ? total : none), ...literally);
  } else if (items.length) {
    notice();
  } else if (request.where.length) {
    noticeFilters(current);
  } else if (searching && request.target === "texts") {
    notice("There are no captions", null, "Search the images", () => changeAddress({ target: null }));
  } else {
    notice("No photos yet", "They appear here as they are indexed. To add a folder, run: crosslens index FOLDER");
  }
}

async function noticeFilters(search) {
  const show = (text) => notice("Nothing passes these filters", text, "Remove the filters", () => changeAddress({ where: null }));
  show();
  if (about.public) return;
  const hints = await api(`filter-hints?${new URLSearchParams(search.request.where.map((one) => ["where", one]))}`).catch(() => []);
  if (search === current) show(hints.join(" "));
}

function notice(title, text, action, onclick) {
  const parts = [title && element("h2", {}, title), text && element("p", {}, text), action && element("button", { onclick }, action)];
  $("#notice").replaceChildren(...parts.filter(Boolean));
}

function logClick({ request }, id, item) {
  if (!about.clicks || !request.q || request.image || request.like || request.target !== "images") return;
  const event = { action_name: "click", query_id: id, event_attributes: { object: { object_id: item.id } } };
  api("events", event).catch((error) => console.warn("The click was not logged:", error.message));
}

const nearEnd = new IntersectionObserver(
  ([marker]) => marker.isIntersecting && !current.loading && loadPage(current),
  { rootMargin: "1200px" },
);

// While indexing, a nearly empty first screen fills up by itself.
export const isSparse = () => current?.searching === false && list.children.length < PAGE;
