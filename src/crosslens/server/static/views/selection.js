// The selected hits, and what can be done with them.
import { counted } from "../format.js";
import { hitId } from "../items.js";
import { tell } from "../state/messages.js";
import { api, useLive } from "../state/server.js";
import { label } from "../state/teaching.js";
import { html, useRef } from "../ui.js";
import { Thumbnail, useKeys } from "./parts.js";

const [MOST_DOWNLOADED, MOST_PREVIEWED] = [500, 5];
let lastToggled = null;

/** With `isRange`, everything from the hit that was toggled last follows this one. */
export function toggleSelected(search, hits, place, { isRange }) {
  const [ticked, id] = [new Set(search.ticked.value), hitId(hits[place])];
  const other = isRange && ticked.size ? hits.findIndex((hit) => hitId(hit) === lastToggled) : -1;
  const [first, last] = other < 0 ? [place, place] : [Math.min(place, other), Math.max(place, other)];
  const change = ticked.has(id) ? "delete" : "add";
  for (const hit of hits.slice(first, last + 1)) ticked[change](hitId(hit));
  [search.ticked.value, lastToggled] = [ticked, id];
}

export function SelectionBar({ search, hits }) {
  const selected = search.ticked.value.size ? hits.filter((hit) => search.ticked.value.has(hitId(hit))) : [];
  return (
    selected.length > 0 && html`<${Actions} selected=${selected} clear=${() => (search.ticked.value = new Set())} />`
  );
}

function Actions({ selected, clear }) {
  const bar = useRef();
  const keys = [...new Set(selected.map((hit) => hit.key))];
  function finish() {
    if (bar.current?.contains(document.activeElement))
      document.querySelector(".open[tabindex='0']")?.focus({ preventScroll: true });
    clear();
  }
  useKeys({ l: () => bar.current.querySelector("input").focus() });
  function checkDownload(event) {
    if (keys.length <= MOST_DOWNLOADED) return;
    event.preventDefault();
    tell(`One download takes up to ${MOST_DOWNLOADED} items. Select fewer.`, { isError: true });
  }
  const download = `api/originals.zip?${new URLSearchParams(keys.slice(0, MOST_DOWNLOADED).map((key) => ["key", key]))}`;
  return html`
    <section ref=${bar} class="selection" aria-label="Selection">
      <span class="previews"
        >${selected.slice(-MOST_PREVIEWED).map((hit) => html`<${Thumbnail} item=${hit} alt="" instead="" />`)}</span
      >
      <strong role="status">${counted(keys.length, "item")} selected</strong>
      <${LabelForm} items=${selected} onDone=${finish} canRemove />
      <a class="button" href=${download} download onClick=${checkDownload}>Download</a>
      <button onClick=${finish}>Clear</button>
    </section>
  `;
}

export function LabelForm({ items, onDone, canRemove = false }) {
  const { data: status } = useLive("labels", () => api("status"), { follows: false });
  const list = `labels-${canRemove ? "for-selection" : "for-item"}`;
  async function submit(event) {
    event.preventDefault();
    const [form, change] = [event.target, event.submitter?.value ?? "add"];
    if (await label(items, form.elements.label.value.trim(), change)) {
      form.reset();
      onDone?.();
    }
  }
  return html`
    <form class="row" onSubmit=${submit}>
      <input name="label" aria-label="Label" placeholder="Label" list=${list} autocomplete="off" required />
      <datalist id=${list}>
        ${Object.keys(status?.labels ?? {})
          .slice(0, 500)
          .map((name) => html`<option value=${name} />`)}
      </datalist>
      <button class="primary" value="add">Add label</button>
      ${canRemove && html`<button value="remove">Remove label</button>`}
    </form>
  `;
}
