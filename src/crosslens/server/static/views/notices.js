// Messages, at the bottom of the screen wherever the reader has scrolled to, and above any dialog.
import { route } from "../state/address.js";
import { message, undoLast } from "../state/messages.js";
import { jobOf, outage } from "../state/server.js";
import { html, useState } from "../ui.js";
import { IconButton, useKeys } from "./parts.js";

/** A modal dialog makes the rest of the page inert, so an open item shows these itself. */
export function Notices({ inDialog = false }) {
  const [dismissed, setDismissed] = useState(null);
  const isShown = inDialog || !route.value.item || Boolean(route.value.view);
  useKeys(isShown ? { "Control+z": undoLast } : {});
  if (!isShown) return null;
  const [said, indexing] = [message.value, jobOf("index")];
  const failure = indexing?.state === "failed" && indexing.id !== dismissed && indexing.error;
  return html`
    <div class="notices" role="status">
      ${outage.value && html`<p class="notice error">${outage.value}</p>`}
      ${
        failure &&
        html`<p class="notice error">
          Indexing stopped. ${failure}<${IconButton}
            icon="close"
            label="Dismiss"
            onClick=${() => setDismissed(indexing.id)}
          />
        </p>`
      }
      ${
        said &&
        html`<p class="notice ${said.isError ? "error" : ""}">
          ${said.text} ${said.undo && html`<button onClick=${undoLast} aria-keyshortcuts="Control+Z">Undo</button>`}
          <${IconButton} icon="close" label="Dismiss" onClick=${() => (message.value = null)} />
        </p>`
      }
    </div>
  `;
}
