// The frame around every view. The address says which view is shown, and all that it shows.
import { route } from "./state/address.js";
import { about, followServer } from "./state/server.js";
import { html, render, useEffect } from "./ui.js";
import { Duplicates } from "./views/duplicates.js";
import { Header } from "./views/header.js";
import { Labels } from "./views/labels.js";
import { Learn } from "./views/learn.js";
import { Notices } from "./views/notices.js";
import { Search } from "./views/search.js";
import { Skipped } from "./views/skipped.js";

const VIEWS = {
  "": { title: "Search", View: Search },
  labels: { title: "Labels", View: Labels },
  learn: { title: "Learn", View: Learn },
  duplicates: { title: "Duplicates", View: Duplicates },
  skipped: { title: "Skipped", View: Skipped },
};

function App() {
  const { view, q } = route.value;
  const isOwner = about.value && !about.value.public;
  const name = isOwner && Object.hasOwn(VIEWS, view) ? view : "";
  const { title, View } = VIEWS[name];
  useEffect(() => {
    document.title = `${name ? title : q || title} · crosslens`;
  }, [name, q]);
  return html`
    <${Header} views=${isOwner ? VIEWS : {}} current=${name} />
    <main>${about.value && html`<${View} />`}</main>
    <${Notices} />
  `;
}

render(html`<${App} />`, document.body);
followServer();
