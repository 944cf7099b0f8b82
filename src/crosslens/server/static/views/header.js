// The bar at the top: the search box, the views, and how indexing is going.
import { number } from "../format.js";
import { NO_SEARCH, refined } from "../state/address.js";
import { jobOf } from "../state/server.js";
import { html } from "../ui.js";
import { Link } from "./parts.js";
import { SearchBox } from "./search-box.js";

export function Header({ views, current }) {
  const link = ([view, { title }]) =>
    html`<${Link} to=${refined({ ...NO_SEARCH, view })} aria-current=${view === current ? "page" : null}>${title}<//>`;
  return html`
    <header>
      <${Link} class="brand" aria-label="crosslens" to=${refined(NO_SEARCH)}>
        <img src="static/icon.svg" alt="" /><span>crosslens</span>
      <//>
      <${SearchBox} />
      ${Object.keys(views).length > 0 && html`<nav aria-label="Views">${Object.entries(views).map(link)}</nav>`}
      <${Indexing} job=${jobOf("index")} />
    </header>
  `;
}

/** It hangs below the bar, so that nothing moves when it comes and goes. */
function Indexing({ job }) {
  if (job?.state !== "running") return null;
  const { stage, done, total } = job;
  return html`
    <div class="indexing">
      <span>${stage}${total ? `: ${number(done)} of ${number(total)}` : "…"}</span>
      <progress aria-label="Indexing" max=${total || 1} ...${total ? { value: done } : {}} />
    </div>
  `;
}
