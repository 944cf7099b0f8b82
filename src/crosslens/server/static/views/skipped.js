// The files that are not in the collection, and why.
import { number } from "../format.js";
import { api, useLive } from "../state/server.js";
import { html } from "../ui.js";
import { Loaded } from "./parts.js";

const MOST = 1000;

export function Skipped() {
  const loaded = useLive("skipped", () => api("status"));
  const file = ({ path, reason }) =>
    html`<li class="card">
      <p>${path}</p>
      <p class="soft">${reason}</p>
    </li>`;
  const kind = ({ suffix, count, reason, example }) => html`
    <li class="card">
      <p><b>${number(count)} ${suffix || "without a suffix"}</b>: ${reason}</p>
      <p class="soft">Such as ${example}</p>
    </li>
  `;
  const lists = ({ skipped, passed_over: passedOver }) => html`
    <p>
      ${skipped.length ? "These could not be used, and are tried again each time their source is indexed." : "Every picture was read."}
    </p>
    <ul>
      ${skipped.slice(0, MOST).map(file)}
    </ul>
    ${skipped.length > MOST && html`<p>The command <code>crosslens status</code> lists the other ${number(skipped.length - MOST)}.</p>`}
    ${
      passedOver.length > 0 &&
      html`<h2>Passed over</h2>
        <ul>
          ${passedOver.map(kind)}
        </ul>`
    }
  `;
  return html`<div class="page">
    <h1>Skipped files</h1>
    <${Loaded} from=${loaded}>${lists}<//>
  </div>`;
}
