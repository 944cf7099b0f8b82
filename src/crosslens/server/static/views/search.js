// The search view, which with no query is the timeline.
import { counted, number } from "../format.js";
import { hitId, versionOf } from "../items.js";
import { NO_SEARCH, navigate, refine, route } from "../state/address.js";
import { results } from "../state/results.js";
import { about, api, jobOf, onEachVersion, useLive } from "../state/server.js";
import { marksChanged } from "../state/teaching.js";
import { html, useEffect, useMemo, useRef } from "../ui.js";
import { Detail } from "./detail.js";
import { Filters } from "./filters.js";
import { Grid } from "./grid.js";
import { LeftOut } from "./left-out.js";
import { SelectionBar } from "./selection.js";
import { Toolbar } from "./toolbar.js";

const SETTLED_MILLISECONDS = 1500;

export function Search() {
  const search = results.value;
  const { hits, summary } = search.list.value;
  const shown = useWithStack(hits, route.value.stack);
  const marks = useMarks(search);
  useFollowing(search, Boolean(summary));
  // The last results stay while the next are on their way, so that typing does not flash an empty page.
  const last = useRef();
  if (summary || search.error.value || !last.current) last.current = { search, shown };
  return html`
    <h1 class="unseen">${search.isBrowsing ? "All items" : "Search results"}</h1>
    <div class="search">
      <${Filters} search=${last.current.search} />
      <div class="found" aria-busy=${!summary && !search.error.value}>
        <${Toolbar} search=${last.current.search} />
        ${marks && html`<${LeftOut} query=${search.request.q} title="Marked wrong" onChange=${() => search.reload()} />`}
        <${Grid} search=${last.current.search} hits=${last.current.shown} marks=${marks} />
        <${Ending} search=${search} />
      </div>
    </div>
    <${Waiting} search=${search} />
    ${!about.value.public && html`<${SelectionBar} search=${search} hits=${shown} />`}
    ${route.value.item && html`<${Detail} search=${search} hits=${shown} marks=${marks} />`}
  `;
}

function useFollowing(search, hasLoaded) {
  useEffect(() => {
    // A list that does not fill the screen has no place to lose, unless the reader is about to pick from it.
    const isAway = () =>
      document.documentElement.scrollHeight <= innerHeight &&
      !route.peek().item &&
      !search.ticked.peek().size &&
      !document.querySelector(".tile:hover, .tile:focus-within");
    const stop = onEachVersion(() => search.follow(isAway));
    return () => {
      stop();
      search.ticked.value = new Set();
    };
  }, [search]);
  useEffect(() => {
    const timer = hasLoaded && setTimeout(() => search.log(), SETTLED_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [search, hasLoaded]);
}

/** Returns the hits with the other members of the opened stack or product after its own. */
function useWithStack(hits, stack) {
  const { data: members } = useLive(stack, () => (stack ? api(`items/${Number(stack)}/group`) : []));
  return useMemo(() => {
    const others = (hit) =>
      members.filter((one) => one.key !== hit.key).map((one) => ({ ...one, weak: hit.weak, memberOf: hit }));
    const opened = (hit) => [hit, ...others(hit)].map((one) => ({ ...one, version: versionOf(one, members) }));
    return members?.length ? hits.flatMap((hit) => (hitId(hit) === stack ? opened(hit) : [hit])) : hits;
  }, [hits, members]);
}

/** Returns "right" or "wrong" by item key, or null where hits cannot be marked. */
function useMarks(search) {
  const { q, target } = search.request;
  const canMark = !about.value.public && search.isByWords && target === "images";
  const load = () => (canMark ? api(`marks?${new URLSearchParams({ query: q })}`) : []);
  const { data = [] } = useLive(`${canMark} ${q} ${marksChanged.value}`, load, { follows: false });
  return canMark ? new Map(data.map((mark) => [mark.key, mark.right ? "right" : "wrong"])) : null;
}

function Waiting({ search }) {
  const [waiting, error, { summary }] = [search.waiting.value, search.error.value, search.list.value];
  async function show() {
    navigate({ at: "" }, { replace: true });
    await search.reload(0);
    scrollTo(0, 0);
  }
  const added = waiting ? waiting.total - summary.total : 0;
  return html`
    <div class="floating" role="status">
      ${
        error && summary
          ? html`<p class="notice error">
              ${error.message} <button onClick=${() => search.need(0)}>Try again</button>
            </p>`
          : waiting &&
            html`<button class="primary" onClick=${show}>
              ${added > 0 ? `Show ${number(added)} more` : "Show the latest results"}
            </button>`
      }
    </div>
  `;
}

function Ending({ search }) {
  const [{ hits, summary }, error, { where, target }] = [search.list.value, search.error.value, search.request];
  const notice = (title, text, action, onClick) =>
    html`<div class="empty">
      <h2>${title}</h2>
      <p>${text}</p>
      ${action && html`<button onClick=${onClick}>${action}</button>`}
    </div>`;
  if (!summary && error?.isFinal)
    return notice("That did not work", error.message, "Show all items", () => refine(NO_SEARCH));
  if (!summary) return error && notice("That did not work", error.message, "Try again", () => search.need(0));
  if (search.isCutShort)
    return notice(
      `These are the first ${counted(hits.length, "item")}`,
      "Choose a date or another filter to see the rest.",
    );
  if (hits.length) return null;
  if (where.length)
    return notice("Nothing passes these filters", "", "Remove the filters", () => refine({ where: [] }));
  if (summary.understood.length) return notice("Nothing passes that", "");
  if (target === "texts")
    return notice("There are no captions", "", "Search the pictures", () => refine({ target: "" }));
  if (about.value.public || !search.isBrowsing) return notice("Nothing was found", "");
  const isIndexing = jobOf("index")?.state === "running";
  return notice(
    "Nothing here yet",
    isIndexing ? "Pictures appear as they are indexed." : "To add a folder, run: crosslens index FOLDER",
  );
}
