// The results as a grid of any length. Only the tiles near the screen are in the document.
import * as format from "../format.js";
import { hasPicture, hitId, priceOf } from "../items.js";
import { navigate, route } from "../state/address.js";
import { html, useEffect, useLayoutEffect, useMemo, useRef, useState } from "../ui.js";
import { firstBelow, layOut, nearestInNextRow } from "./layout.js";
import { Tile } from "./tile.js";

const MARGIN = 0.75; // screens above and below that are kept ready
const AHEAD = 60; // hits
const REST_MILLISECONDS = 150;

const headerHeight = () => document.querySelector("header").getBoundingClientRect().bottom;

export function Grid({ search, hits, marks }) {
  const element = useRef();
  const { width, rem, top } = useViewport(element);
  const asList = search.request.target === "texts";
  const layout = useMemo(() => layOut(hits, { width, rem, asList, ...appearance(search, hits) }), [hits, width, rem]);
  const { tiles, headings, height } = layout;
  const [from, until] = [top - MARGIN * innerHeight, top + (1 + MARGIN) * innerHeight];
  const [first, end] = [firstBelow(tiles, from), Math.min(firstBelow(tiles, until) + 1, tiles.length)];

  useEffect(() => {
    if (!search.error.peek()) search.need(end + AHEAD);
  }, [search, end, hits]);
  usePlaceInAddress(element, search, layout, width);
  const { active, setActive, press } = useKeyboard(element, search, hits, tiles);

  // The tile that has the focus stays, wherever the reader scrolls.
  const places = new Set(Array.from({ length: end - first }, (_, step) => first + step));
  if (hits[active]) places.add(active);
  const tile = (place) => html`
    <${Tile}
      key=${hitId(hits[place])}
      search=${search}
      hits=${hits}
      place=${place}
      box=${tiles[place]}
      mark=${marks && (marks.get(hits[place].key) ?? "")}
      isActive=${place === active}
      onFocus=${() => setActive(place)}
    />
  `;
  const heading = ({ text, top, height }) => html`<h2 key=${top} class="divider" style=${{ top, height }}>${text}</h2>`;
  const parts = [
    ...headings
      .filter((one) => one.top > from && one.top < until)
      .map((one) => [one.top, heading({ ...one, top: `${one.top}px`, height: `${one.height}px` })]),
    ...[...places].sort((a, b) => a - b).map((place) => [tiles[place].top, tile(place)]),
  ];
  return html`
    <section
      ref=${element}
      class="grid ${asList ? "as-list" : ""}"
      aria-label="Results"
      style=${{ height: `${height}px` }}
      onKeyDown=${press}
    >
      ${width > 0 && parts.sort((a, b) => a[0] - b[0]).map(([, part]) => part)}
    </section>
  `;
}

function appearance(search, hits) {
  const isByDate = search.request.sort?.startsWith("date");
  const monthOf = (hit) => (hit.fields.date ? format.date(String(hit.fields.date).slice(0, 7)) : "No date");
  const divider = hits[0]?.weak ? "The nearest" : "The nearest others";
  // A table's id, unlike a file's, is not the end of the picture's path.
  const isProduct = (hit) => hit.captions.length > 0 && hit.path !== null && !hit.path.endsWith(hit.id);
  let isPastMatches = false;
  return {
    headingOf(hit) {
      isPastMatches ||= hit.weak;
      return isPastMatches ? divider : isByDate ? monthOf(hit) : null;
    },
    hasFooter: (hit) =>
      Boolean(priceOf(hit)) || isProduct(hit) || !hasPicture(hit) || (hit.path === null && hit.captions.length > 0),
  };
}

/** Gives the grid's width, the size of text, and how far the top of the screen is below the grid's. */
function useViewport(element) {
  const [viewport, setViewport] = useState({ width: 0, rem: 16, top: 0 });
  useLayoutEffect(() => {
    function measure() {
      const { width, top } = element.current.getBoundingClientRect();
      const now = {
        width,
        rem: parseFloat(getComputedStyle(document.documentElement).fontSize),
        top: Math.round(-top / 100) * 100,
      };
      setViewport((old) => (Object.keys(now).every((name) => now[name] === old[name]) ? old : now));
    }
    const observer = new ResizeObserver(measure);
    observer.observe(element.current);
    addEventListener("scroll", measure, { passive: true });
    measure();
    return () => {
      observer.disconnect();
      removeEventListener("scroll", measure);
    };
  }, []);
  return viewport;
}

/** `at` is the place of the first hit on screen, with the share of its row that is scrolled away. */
function usePlaceInAddress(element, search, { tiles }, width) {
  const shown = useRef({});
  const gridTop = () => element.current.getBoundingClientRect().top - headerHeight();
  const { at } = route.value;
  const isThere = shown.current.search === search && shown.current.at === at && shown.current.width === width;

  useLayoutEffect(() => {
    if (isThere || !width) return;
    const wanted = Math.max(Number(at) || 0, 0);
    const { hits, next } = search.list.peek();
    if (wanted && hits.length < wanted + AHEAD && next !== null && !search.isCutShort) {
      if (!search.error.peek()) search.need(Math.ceil(wanted) + AHEAD);
      return;
    }
    const tile = tiles[Math.min(Math.floor(wanted), tiles.length - 1)];
    scrollTo(0, wanted && tile ? scrollY + gridTop() + tile.top + (wanted % 1) * tile.height : 0);
    shown.current = { search, at, width };
  });

  useLayoutEffect(() => {
    let timer;
    function note() {
      clearTimeout(timer);
      timer = null;
      if (shown.current.search !== search || shown.current.at !== route.peek().at) return;
      const place = firstBelow(tiles, -gridTop());
      const share = tiles[place] ? Math.max(-gridTop() - tiles[place].top, 0) / tiles[place].height : 0;
      shown.current.at = place + share > 0 ? (place + share).toFixed(2) : "";
      navigate({ at: shown.current.at }, { replace: true });
    }
    const listening = new AbortController();
    const listen = (name, handler) =>
      addEventListener(name, handler, { capture: true, passive: true, signal: listening.signal });
    listen("scroll", (event) => {
      if (event.target !== document) return;
      clearTimeout(timer);
      timer = setTimeout(note, REST_MILLISECONDS);
    });
    // What a click or a key leads to must not come before the note of where the reader was.
    for (const name of ["pointerdown", "keydown"]) listen(name, () => timer && note());
    timer = setTimeout(note, REST_MILLISECONDS);
    return () => {
      clearTimeout(timer);
      listening.abort();
    };
  }, [search, tiles]);
}

/** One tile is active. Tab reaches only that, and the arrows move it. */
function useKeyboard(element, search, hits, tiles) {
  const [{ owner, place }, setState] = useState({});
  const active = Math.min(owner === search ? place : Math.floor(Number(route.peek().at) || 0), hits.length - 1);
  const setActive = (place) => setState({ owner: search, place });
  const [wantsFocus, hadFocus, lastOpen] = [useRef(false), useRef(false), useRef("")];
  hadFocus.current = element.current?.contains(document.activeElement);

  // Closing an item leaves the reader on its tile, however far Next has taken them.
  const { item } = route.value;
  useLayoutEffect(() => {
    const closed = item ? -1 : hits.findIndex((hit) => hitId(hit) === lastOpen.current);
    lastOpen.current = item;
    if (closed >= 0) moveTo(closed);
  }, [item]);

  useLayoutEffect(() => {
    const button = element.current.querySelector(".open[tabindex='0']");
    if (wantsFocus.current === active) {
      wantsFocus.current = false;
      button?.focus({ preventScroll: true });
      button?.scrollIntoView({ block: "nearest" });
    } else if (hadFocus.current && document.activeElement === document.body) {
      button?.focus({ preventScroll: true }); // the tile that had it is gone
    }
  });

  function moveTo(target) {
    wantsFocus.current = Math.min(Math.max(target, 0), hits.length - 1);
    setActive(wantsFocus.current);
  }

  function press(event) {
    const target = {
      ArrowLeft: () => active - 1,
      ArrowRight: () => active + 1,
      ArrowUp: () => nearestInNextRow(tiles, active, -1),
      ArrowDown: () => nearestInNextRow(tiles, active, 1),
      Home: () => 0,
      End: () => hits.length - 1,
    }[event.key];
    if (!target || event.altKey || event.metaKey) return;
    event.preventDefault();
    moveTo(target());
  }
  return { active, setActive, press };
}
