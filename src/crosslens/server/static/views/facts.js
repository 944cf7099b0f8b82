// What is known of the open item, and why it was found.
import * as format from "../format.js";
import { nameOf } from "../items.js";
import { NO_SEARCH, refined } from "../state/address.js";
import { about, useLive } from "../state/server.js";
import { label } from "../state/teaching.js";
import { html, useState } from "../ui.js";
import { Chip, Link, Loaded } from "./parts.js";
import { LabelForm } from "./selection.js";

const LINKED = ["person", "city", "region", "country", "camera", "creator", "brand", "category"];
const percent = (share) => `${Math.round(100 * share)}%`;
const searchFor = (changes) => refined({ ...NO_SEARCH, ...changes });

function Section({ title, children }) {
  return (
    [children].flat(Infinity).some(Boolean) &&
    html`<h3>${title}</h3>
      <div>${children}</div>`
  );
}

export function Facts({ item }) {
  const isOwner = !about.value.public;
  const word = (text) => html`<${Link} class="chip" to=${searchFor({ q: text })}>${text}<//>`;
  function labelChip(name) {
    if (!isOwner) return html`<${Link} class="chip" to=${searchFor({ where: [`label=${name}`] })}>${name}<//>`;
    return html`
      <${Chip} text=${name} onRemove=${() => label([item], name, "remove")}>
        <${Link} to=${searchFor({ view: "labels", label: name })}>${name}<//>
      <//>
    `;
  }
  const captions = item.captions.filter((caption) => caption !== nameOf(item));
  return html`
    ${captions.map((caption) => html`<p>${caption}</p>`)}
    <${Section} title="Labels">${item.labels.map(labelChip)}${isOwner && html`<${LabelForm} items=${[item]} />`}<//>
    <${Section} title="Keywords">${item.keywords.map(word)}<//>
    <${Section} title="Suggested keywords">${item.suggested_keywords.map(word)}<//>
    <h3>Details</h3>
    <dl>
      ${details(item).map(
        ([name, value]) =>
          html`<dt>${name}</dt>
            <dd>${value}</dd>`,
      )}
    </dl>
  `;
}

function details(item) {
  function valueOf(name) {
    const values = [item.fields[name]].flat();
    if (LINKED.includes(name)) {
      const link = (value) => html`<${Link} to=${searchFor({ where: [`${name}=${value}`] })}>${value}<//>`;
      return values.flatMap((value, place) => [place > 0 && ", ", link(value)]);
    }
    return format.fieldValue(name, name === "date" ? values[0] : item.display[name]);
  }
  const rows = Object.keys(item.display).map((name) => [format.capitalised(name), valueOf(name)]);
  if (item.width && !about.value.public) rows.push(["Pixels", `${item.width} × ${item.height}`]);
  if (item.path && !item.path.endsWith(item.id)) rows.push(["Id", item.id]);
  if (item.path) rows.push(["File", item.path]);
  return rows;
}

export function Reasons({ search, hit }) {
  const [isOpen, setOpen] = useState(false);
  async function explain() {
    const { hits } = await search.ask({ where: [...search.request.where, `id=${hit.id}`], explain: true, k: 100 });
    const found = hits.find((one) => one.text === hit.text);
    if (!found?.explanation) throw new Error("It passes the filters, and there is no more to it.");
    return found.explanation;
  }
  const explanation = useLive(`${hit.key} ${isOpen}`, () => (isOpen ? explain() : undefined), { follows: false });
  return html`
    <details onToggle=${(event) => setOpen(event.target.open)}>
      <summary>Why it is here</summary>
      ${hit.weak && html`<p>It is among the nearest, but no sure match.</p>`}
      <${Loaded} from=${explanation}>${(why) => html`<${Shares} why=${why} />`}<//>
    </details>
  `;
}

function Shares({ why }) {
  const words = Object.entries({ ...why.query_words, ...why.keywords }).filter(([, weight]) => weight >= 0.01);
  return html`
    <p>The picture counted for ${percent(why.pixels)}, and the words for ${percent(why.words)}.</p>
    ${words.sort((a, b) => b[1] - a[1]).map(([word, weight]) => html`<span class="chip">${word} ${percent(weight)}</span>`)}
    ${
      why.regions &&
      html`<p>Where in the picture the model looked:</p>
        <div class="attention">${why.regions.flat().map((weight) => html`<span>${percent(weight)}</span>`)}</div>`
    }
  `;
}
