// The address is the source of the page's state. Views read `route`, and change it only through `navigate`.
import { computed, signal } from "../ui.js";

const SINGLE = ["view", "q", "box", "sort", "target", "literal", "label", "stack", "item", "at", "sheet"];
const REPEATED = ["like", "where", "not"];
/** The parts that say where the reader is within a search. */
const PLACE = { stack: "", item: "", at: "" };
export const NO_SEARCH = {
  ...PLACE,
  sheet: "",
  q: "",
  image: "",
  box: "",
  sort: "",
  target: "",
  literal: "",
  like: [],
  where: [],
  not: [],
};

const href = signal(location.href);

export const route = computed(() => {
  const url = new URL(href.value);
  return {
    ...Object.fromEntries(SINGLE.map((name) => [name, url.searchParams.get(name) ?? ""])),
    ...Object.fromEntries(REPEATED.map((name) => [name, url.searchParams.getAll(name)])),
    // An example image lies in the fragment, in Base64, so that a link carries it and no server keeps it.
    image: url.hash.match(/^#image=([\w+/=]+)$/)?.[1] ?? "",
  };
});

/** Returns the address that some changes lead to. */
export function linkTo(changes) {
  const { image, ...parts } = { ...route.value, ...changes };
  const pairs = Object.entries(parts).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const query = String(new URLSearchParams(pairs.filter(([, value]) => value)));
  return `./${query && `?${query}`}${image && `#image=${image}`}`;
}

export function navigate(changes, { replace = false, state = replace ? history.state : null } = {}) {
  const target = new URL(linkTo(changes), location.href).href;
  if (target === location.href) return;
  history[replace ? "replaceState" : "pushState"](state, "", target);
  href.value = target;
}

/** Opens a dialog as a step in the history, so that Back closes it. */
export const openDialog = (changes) => navigate(changes, { state: "opened" });

/** `part` is the part of the address that holds it open. */
export function closeDialog(part) {
  if (history.state === "opened" && route.peek()[part]) history.back();
  else navigate({ [part]: "" }, { replace: true });
}

/** Returns the changes that alter the search, and start at its top. */
export const refined = (changes) => ({ view: "", label: "", ...PLACE, ...changes });

export const refine = (changes, options) => navigate(refined(changes), options);

history.scrollRestoration = "manual";
addEventListener("popstate", () => (href.value = location.href));
