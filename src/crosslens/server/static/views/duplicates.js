// Copies of one picture. Hiding one takes it out of the collection's results, and leaves its file alone.
import { counted } from "../format.js";
import { reporting, tell } from "../state/messages.js";
import { api, useLive } from "../state/server.js";
import { html, useRef, useState } from "../ui.js";
import { Loaded, Thumbnail } from "./parts.js";

const [AT_FIRST, MOST] = [20, 500];
const area = (item) => (item.width ?? 0) * (item.height ?? 0);

export function Duplicates() {
  const groups = useLive("duplicates", () => api("duplicates"));
  const status = useLive("status", () => api("status"));
  const [count, setCount] = useState(AT_FIRST);
  const inOrderSeen = useSteadyOrder();

  /** Sends a request for each item, and reports how many went through even if one fails. */
  async function change(items, request, report) {
    const done = [];
    try {
      for (const item of items) {
        await request(item);
        done.push(item);
      }
      report(done, "");
    } catch (error) {
      report(done, ` The rest failed: ${error.message}`);
    }
    await Promise.all([groups.reload(), status.reload()]);
  }
  const show = (items) =>
    change(
      items,
      ({ id }) => api("revert", { id }),
      (done, failure) => tell(`${counted(done.length, "item")} shown again.${failure}`),
    );
  const hide = reporting((items) =>
    change(
      items,
      ({ key }) => api(`items/${key}`, null, { method: "DELETE" }),
      (done, failure) =>
        tell(`${counted(done.length, "copy", "copies")} hidden.${failure}`, {
          undo: done.length ? () => show(done) : null,
        }),
    ),
  );

  const list = (found) => html`
    <p>
      ${found.length ? `${counted(found.length, "picture")}${found.length === MOST ? " or more" : ""} with copies.` : "No picture has a copy."}
    </p>
    ${inOrderSeen(found)
      .slice(0, count)
      .map((group) => html`<${Group} key=${group[0].key} group=${group} hide=${hide} />`)}
    ${found.length > count && html`<button onClick=${() => setCount(count + AT_FIRST)}>Show more</button>`}
  `;
  const hidden = status.data?.deleted_ids ?? [];
  const hiddenRow = (id) =>
    html`<li class="row">
      ${id}<button aria-label=${`Show again: ${id}`} onClick=${() => show([{ id }])}>Show again</button>
    </li>`;
  return html`
    <div class="page">
      <h1>Duplicates</h1>
      <p class="soft">A hidden copy is left out of every search, with its labels. Its file is never touched.</p>
      <${Loaded} from=${groups}>${list}<//>
      ${
        hidden.length > 0 &&
        html`<details>
          <summary>Hidden (${status.data.deleted})</summary>
          <ul>
            ${hidden.map(hiddenRow)}
          </ul>
        </details>`
      }
    </div>
  `;
}

/** Groups that indexing finds go to the end, so that none moves under the reader. */
function useSteadyOrder() {
  const places = useRef(new Map()).current;
  return (groups) => {
    const placed = groups.map((group) => {
      const place = group.map((item) => places.get(item.key)).find((one) => one !== undefined) ?? places.size;
      for (const item of group) places.set(item.key, place);
      return [place, group];
    });
    return placed.sort((a, b) => a[0] - b[0]).map(([, group]) => group);
  };
}

function Group({ group, hide }) {
  const largestFirst = group.toSorted(
    (a, b) => area(b) - area(a) || b.labels.length - a.labels.length || a.key - b.key,
  );
  const once = (items) => (event) => event.detail < 2 && hide(items);
  const copy = (item) => html`
    <li key=${item.key}>
      <${Thumbnail} item=${item} alt="" loading="lazy" />
      <span>${item.id}</span>
      <span class="soft"
        >${[item.width && `${item.width} × ${item.height}`, ...item.labels].filter(Boolean).join(" · ")}</span
      >
      <span class="row">
        <button aria-label=${`Keep only this: ${item.id}`} onClick=${once(group.filter((other) => other !== item))}>
          Keep only this
        </button>
        <button aria-label=${`Hide ${item.id}`} onClick=${once([item])}>Hide</button>
      </span>
    </li>
  `;
  return html`<ul class="card copies" aria-label=${`${group.length} copies`}>
    ${largestFirst.map(copy)}
  </ul>`;
}
