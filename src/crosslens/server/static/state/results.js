// The results of the search in the address. Recent ones are kept, so that Back shows what the reader left.
import { hitId } from "../items.js";
import { computed, signal } from "../ui.js";
import { route } from "./address.js";
import { about, api, pulse } from "./server.js";

const [PAGE, LARGEST_PAGE, LAST_OFFSET] = [100, 500, 10_000];
const KEPT_SEARCHES = 8;

/** Turns the address into a request for `POST /api/search`. */
function requestOf({ q, like, image, box, not, where, sort, target, literal }) {
  const isBrowsing = !(q.trim() || like.length || image);
  const hasDates = pulse.value?.fields.includes("date");
  return {
    q: q.trim() || null,
    like,
    image,
    box,
    exclude: not,
    where,
    sort: sort || (isBrowsing && hasDates ? "date:desc" : null),
    target: target === "texts" && !isBrowsing ? "texts" : "images",
    literal: Boolean(literal),
  };
}

class Results {
  /** `{ hits, next, summary }`. `summary` is the first page's answer, and `next` is null at the end. */
  list = signal({ hits: [] });
  error = signal(null);
  /** A newer first page, which waits for the reader because it would move what they see. */
  waiting = signal(null);
  /** The ids of the hits that are ticked. A selection belongs to its search, so it is never out of sight. */
  ticked = signal(new Set());
  /** Counts the owner's changes to the hits' words. */
  edits = signal(0);
  #queue = Promise.resolve();
  #wanted = 0;
  #isLoading = false;

  constructor(request) {
    this.request = request;
    this.isBrowsing = !(request.q || request.like.length || request.image);
    this.isByWords = Boolean(request.q) && !(request.like.length || request.image);
  }

  get isCutShort() {
    return Boolean(this.list.value.next) && this.list.value.hits.length >= LAST_OFFSET;
  }

  ask(options) {
    return api("search", { ...this.request, matches_first: true, log: false, ...options });
  }

  /** Returns a list with one more page. */
  async #extended({ hits, next, summary }, wanted) {
    const k = Math.min(Math.max(wanted - hits.length, PAGE), LARGEST_PAGE);
    const answer = await this.ask({
      k,
      cursor: next,
      query_id: summary?.query_id ?? this.list.peek().summary?.query_id,
    });
    const page = answer.hits.map((hit) => ({ ...hit, queryId: answer.query_id }));
    return { hits: [...hits, ...page], next: answer.next, summary: summary ?? answer };
  }

  #lacks({ hits, next }, wanted) {
    return next !== null && hits.length < Math.min(wanted, LAST_OFFSET);
  }

  /** Changes to the list take turns, so that a page is never added to another list than its own. */
  #inTurn(work) {
    this.#queue = this.#queue.then(work).then(
      () => (this.error.value = null),
      (error) => (this.error.value = error),
    );
    return this.#queue;
  }

  /** Loads pages until there are `count` hits, or no more. */
  async need(count) {
    this.#wanted = Math.max(this.#wanted, count, 1);
    if (this.#isLoading) return this.#queue;
    this.#isLoading = true;
    await this.#inTurn(async () => {
      while (this.#lacks(this.list.peek(), this.#wanted)) {
        this.list.value = await this.#extended(this.list.peek(), this.#wanted);
      }
    });
    this.#isLoading = false;
  }

  /** Searches again, as deep as before, and shows the outcome in one step. */
  reload(depth = this.list.peek().hits.length) {
    return this.#inTurn(async () => {
      let fresh = { hits: [] };
      while (this.#lacks(fresh, depth || 1)) fresh = await this.#extended(fresh, depth);
      this.#wanted = fresh.hits.length;
      this.list.value = fresh;
      this.waiting.value = null;
    });
  }

  /** Follows a change of the collection. What would move tiles waits, unless the reader `isAway` from them. */
  async follow(isAway) {
    const hadLoaded = Boolean(this.list.peek().summary);
    await this.need(0);
    if (!hadLoaded || this.error.peek()) return;
    await this.#inTurn(async () => {
      const [old, fresh] = [this.list.peek(), await this.#extended({ hits: [] }, 0)];
      const staysPut = (hit, place) =>
        fresh.hits[place] && hitId(hit) === hitId(fresh.hits[place]) && hit.weak === fresh.hits[place].weak;
      const isSameStart = old.hits.slice(0, PAGE).every(staysPut);
      if (old.hits.length <= PAGE && (isSameStart || isAway())) {
        this.list.value = fresh;
        this.waiting.value = null;
      } else {
        this.patch(fresh.hits);
        this.waiting.value = isSameStart && fresh.summary.total === old.summary.total ? null : fresh.summary;
      }
    });
  }

  /** Gives hits the words that their items have now, and leaves them where they are. */
  patch(items) {
    const byKey = new Map(
      items.map(({ key, id, captions, keywords, labels, fields, display }) => [
        key,
        { id, captions, keywords, labels, fields, display },
      ]),
    );
    const list = this.list.peek();
    this.list.value = {
      ...list,
      hits: list.hits.map((hit) => (byKey.has(hit.key) ? { ...hit, ...byKey.get(hit.key) } : hit)),
    };
  }

  /** Logs the search, which half a query while typing is not. */
  log() {
    const queryId = this.list.peek().summary?.query_id;
    if (queryId) this.#logOnce("search", () => this.ask({ k: PAGE, query_id: queryId, log: true }));
  }

  logClick(hit) {
    const event = { action_name: "click", query_id: hit.queryId, event_attributes: { object: { object_id: hit.id } } };
    if (hit.queryId) this.#logOnce(hit.key, () => api("events", event));
  }

  /** Going back, reloading and opening a hit again say nothing new. */
  async #logOnce(what, send) {
    const key = JSON.stringify([pulse.peek().collection, this.request.q, what]);
    if (!about.peek().clicks || !this.isByWords || sessionStorage.getItem(key)) return;
    sessionStorage.setItem(key, "logged");
    await send().catch(() => sessionStorage.removeItem(key));
  }
}

const recent = new Map();
const requestText = computed(() => JSON.stringify(requestOf(route.value)));

export const results = computed(() => {
  const text = requestText.value;
  const found = recent.get(text) ?? new Results(JSON.parse(text));
  recent.delete(text);
  recent.set(text, found);
  if (recent.size > KEPT_SEARCHES) recent.delete(recent.keys().next().value);
  return found;
});
