// One hit in the grid, with what can be done to it.
import * as format from "../format.js";
import { hitId, isVideo, nameOf, priceOf } from "../items.js";
import { navigate, openDialog, route } from "../state/address.js";
import { about } from "../state/server.js";
import { mark } from "../state/teaching.js";
import { html } from "../ui.js";
import { Icon, IconButton, Thumbnail } from "./parts.js";
import { toggleSelected } from "./selection.js";

/** `mark` is "right", "wrong", empty, or null where hits cannot be marked. */
export function Tile({ search, hits, place, box, mark: given, isActive, onFocus }) {
  const hit = hits[place];
  const [id, isOwner, tabindex] = [hitId(hit), !about.value.public, isActive ? "0" : "-1"];
  const isSelected = search.ticked.value.has(id);
  const select = (event) => toggleSelected(search, hits, place, { isRange: event.shiftKey });
  const open = () => openDialog({ item: id });

  function press(event) {
    const key = event.ctrlKey || event.metaKey || event.altKey ? "" : event.key.toLowerCase();
    if (key === "x" && isOwner) select(event);
    else if (key === "y" && given !== null) toggleMark(hit, "right", given);
    else if (key === "n" && given !== null) toggleMark(hit, "wrong", given);
  }

  const style = {
    left: `${box.left}px`,
    top: `${box.top}px`,
    width: `${box.width}px`,
    height: `${box.height}px`,
    "--footer": `${box.footer}px`,
  };
  const isStackOpen = route.value.stack === id;
  const classes = ["tile", isSelected && "selected", (hit.memberOf || isStackOpen) && "member"]
    .filter(Boolean)
    .join(" ");
  const hasWords = Boolean(box.footer || hit.text);
  return html`
    <div class=${classes} style=${style} data-id=${hit.id} onKeyDown=${press} onFocusIn=${onFocus}>
      <button class="open" tabindex=${tabindex} onClick=${open}>
        <${Thumbnail} item=${hit} ...${hasWords ? { alt: "", instead: "No picture" } : {}} />
        ${hasWords && html`<span class="words"><span>${nameOf(hit)}</span>${!hit.text && html`<b>${priceOf(hit)}</b>`}</span>`}
      </button>
      ${isOwner && html`<input type="checkbox" class="pick" tabindex=${tabindex} aria-label=${`Select ${nameOf(hit)}`} checked=${isSelected} onClick=${select} />`}
      ${given !== null && html`<${MarkButtons} hit=${hit} given=${given} tabindex=${tabindex} />`}
      <span class="facts">
        ${isVideo(hit) && html`<span class="fact"><${Icon} name="play" />${timeOf(hit, search)}</span>`}
        ${
          hit.group_size > 1 &&
          html`<button
            class="fact"
            tabindex=${tabindex}
            aria-label=${`${hit.group_size} versions`}
            aria-expanded=${isStackOpen}
            onClick=${() => navigate({ stack: isStackOpen ? "" : id }, { replace: true })}
          >
            <${Icon} name="stack" />${hit.group_size}
          </button>`
        }
        ${hit.version && html`<span class="fact">${hit.version}</span>`}
        ${!hasWords && hit.labels.length > 0 && html`<span class="fact labels">${hit.labels.join(", ")}</span>`}
      </span>
    </div>
  `;
}

function timeOf(hit, search) {
  if (!search.isBrowsing && hit.segment) return `at ${format.clock(hit.segment.seconds ?? 0)}`;
  return hit.fields.duration === undefined ? "" : format.clock(hit.fields.duration);
}

export const toggleMark = (hit, verdict, given) => mark(hit, verdict === given ? null : verdict, given || null);

export function MarkButtons({ hit, given, ...rest }) {
  // The second click of a double click would mark the hit that has taken this one's place.
  const button = (verdict, label) => html`
    <${IconButton}
      icon=${verdict}
      label=${label}
      aria-pressed=${given === verdict}
      onClick=${(event) => event.detail < 2 && toggleMark(hit, verdict, given)}
      ...${rest}
    />
  `;
  return html`<span class="marks"
    >${button("right", "Right for this search")}${button("wrong", "Wrong for this search")}</span
  >`;
}
