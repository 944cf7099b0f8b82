// Small parts that several views use.
import { hasPicture, nameOf, thumbnail } from "../items.js";
import { linkTo, navigate } from "../state/address.js";
import { outage } from "../state/server.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../ui.js";

const ICONS = {
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  image: "M4 5h16v14H4zM4 16l5-5 4 4 3-3 4 4M15.5 9h.01",
  next: "M9 5l7 7-7 7",
  play: "M8 5.5v13l10-6.5z",
  previous: "M15 5l-7 7 7 7",
  right: "M7 11v9H4v-9zM7 11l4-7c2 0 2.5 1.5 2 3l-.7 2.5H19l1 1.5-2.5 9H7",
  stack: "M8 8h12v12H8zM4 16V4h12",
  wrong: "M7 13V4H4v9zM7 13l4 7c2 0 2.5-1.5 2-3l-.7-2.5H19l1-1.5-2.5-9H7",
};

export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;

export function IconButton({ icon, label, ...rest }) {
  return html`<button type="button" class="round" aria-label=${label} title=${label} ...${rest}>
    <${Icon} name=${icon} />
  </button>`;
}

/** A link to some changes of the address. It can be opened in a new tab like any other. */
export function Link({ to, children, ...rest }) {
  function follow(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate(to);
  }
  return html`<a href=${linkTo(to)} onClick=${follow} ...${rest}>${children}</a>`;
}

export function Chip({ text, onRemove, children }) {
  return html`<span class="chip"
    >${children ?? text}<${IconButton} icon="close" label=${`Remove ${text}`} onClick=${onRemove}
  /></span>`;
}

/** An image that says so if it cannot be shown, and tries again when the server is back. */
export function Preview({ src, alt, instead = alt, ...rest }) {
  const [failed, setFailed] = useState(null);
  useEffect(() => {
    if (!outage.value) setFailed(null);
  }, [outage.value]);
  if (!src || failed === src) return html`<span class="no-picture">${instead}</span>`;
  return html`<img src=${src} alt=${alt} draggable=${false} onError=${() => setFailed(src)} ...${rest} />`;
}

export const Thumbnail = ({ item, ...rest }) =>
  html`<${Preview} src=${hasPicture(item) && thumbnail(item)} alt=${nameOf(item)} ...${rest} />`;

/** A modal dialog, which is open for as long as it is rendered. */
export function Dialog({ label, onClose, children, ...rest }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    const element = dialog.current;
    element.showModal();
    return () => element.close(); // which gives the focus back
  }, []);
  function cancel(event) {
    event.preventDefault();
    onClose();
  }
  return html`<dialog ref=${dialog} aria-label=${label} onCancel=${cancel} ...${rest}>${children}</dialog>`;
}

/** Shows what `useLive` gave, or else that it is coming or has failed. `children` is a function of the data. */
export function Loaded({ from: { data, error }, children }) {
  if (data !== undefined) return children(data);
  return error ? html`<p class="error">${error.message}</p>` : html`<p class="soft">Loading…</p>`;
}

/** Handles some keys anywhere on the page, but not while the reader types. */
export function useKeys(actions) {
  useLayoutEffect(() => {
    function press(event) {
      const isTyping = event.target.matches("input:not([type=checkbox]), select, video");
      const name = event.ctrlKey || event.metaKey ? `Control+${event.key}` : event.key;
      if (isTyping || event.altKey || event.defaultPrevented || !Object.hasOwn(actions, name)) return;
      event.preventDefault();
      actions[name](event);
    }
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
}
