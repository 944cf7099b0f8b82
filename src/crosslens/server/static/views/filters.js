// The facets beside the results. On a narrow screen they are a sheet.
import { closeDialog, openDialog, refine, route } from "../state/address.js";
import { pulse, useLive } from "../state/server.js";
import { html, signal, useRef } from "../ui.js";
import { Facet } from "./facets.js";
import { Dialog } from "./parts.js";

const FIRST = [
  "date",
  "price",
  "category",
  "label",
  "person",
  "country",
  "city",
  "folder",
  "media",
  "brand",
  "keyword",
];
const NEVER =
  /^(latitude|longitude|duration|group|split|handle|region|location)$|(^|_)(id|sku|code|barcode|gtin|mpn|link|url|description|title|text)$/;
const MOST = 16;

const narrow = matchMedia("(max-width: 50em)");
const isNarrow = signal(narrow.matches);
narrow.addEventListener("change", () => (isNarrow.value = narrow.matches));

export function FiltersButton() {
  return (
    isNarrow.value && html`<button aria-haspopup="dialog" onClick=${() => openDialog({ sheet: "1" })}>Filters</button>`
  );
}

export function Filters({ search }) {
  const close = () => closeDialog("sheet");
  if (!isNarrow.value) return html`<aside class="filters" aria-label="Filters"><${Facets} search=${search} /></aside>`;
  if (!route.value.sheet) return null;
  const total = search.list.value.summary?.total ?? 0;
  return html`
    <${Dialog} class="sheet" label="Filters" onClose=${close}>
      <div class="filters"><${Facets} search=${search} /></div>
      <button class="primary" onClick=${close}>Show ${total ? total.toLocaleString("en") : "the results"}</button>
    <//>
  `;
}

/** A field that the query's words have narrowed offers only the values that are left. */
function facetRequest(name, understood) {
  const isNarrowed = understood.some((condition) => condition.split(/[<>!=]/)[0] === name);
  if (name === "date" || isNarrowed) return `${name}:within`;
  return name === "folder" ? "folder:2000" : name;
}

function Facets({ search }) {
  const { fields } = pulse.value;
  const names = [
    ...FIRST.filter((name) => fields.includes(name)),
    ...fields.filter((name) => !FIRST.includes(name) && !NEVER.test(name)),
  ];
  // The counts are those of the list that is shown, so they change when it does.
  const { summary } = search.list.value;
  const facet = names.slice(0, MOST).map((name) => facetRequest(name, summary?.understood ?? []));
  const key = JSON.stringify([search.request, facet, summary?.query_id, summary?.total, search.edits.value]);
  const { data } = useLive(key, () => summary && search.ask({ facet, k: 1 }), { follows: false });
  const last = useRef({});
  last.current = data?.facets ?? last.current;
  return html`
    ${Object.entries(last.current).map(([name, values]) => html`<${Facet} key=${name} name=${name} values=${values} />`)}
    <details>
      <summary>More filters</summary>
      ${!search.isBrowsing && html`<${Addition} part="not" label="Without" example="people" />`}
      <${Addition} part="where" label="Any field" example="rating>=4" />
    </details>
  `;
}

function Addition({ part, label, example }) {
  function add(event) {
    event.preventDefault();
    const text = event.target.elements.text.value.trim();
    if (text) refine({ [part]: [...new Set([...route.value[part], text])] });
    event.target.reset();
  }
  return html`<form onSubmit=${add}>
    <label>${label}<input name="text" placeholder=${example} autocomplete="off" /></label>
  </form>`;
}
