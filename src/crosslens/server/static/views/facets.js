// One field's values with their counts: as a histogram, a tree or a list.
import * as format from "../format.js";
import { refine, route } from "../state/address.js";
import { html, useState } from "../ui.js";
import { IconButton } from "./parts.js";

const TITLES = { person: "People", label: "Labels", keyword: "Keywords", folder: "Folders", media: "Kind" };
const SHOWN = 6;

/** The values of a field that the address keeps to. Any of them will do. */
const chosenOf = (name) =>
  route.value.where.filter((one) => one.startsWith(`${name}=`)).flatMap((one) => one.slice(name.length + 1).split("|"));

function choose(name, values) {
  const others = route.value.where.filter((one) => !one.startsWith(`${name}=`));
  refine({ where: values.length ? [...others, `${name}=${values.join("|")}`] : others });
}

export function Facet({ name, values }) {
  const chosen = chosenOf(name);
  // A field in which each item has its own value narrows nothing.
  const isTelling = values.length <= SHOWN || name === "date" || values.some(({ count }) => count > 1);
  if (!chosen.length && !(values.length && isTelling)) return null;
  const View = { date: Histogram, folder: Tree }[name] ?? List;
  return html`
    <details open data-facet=${name}>
      <summary>${TITLES[name] ?? format.capitalised(name)}</summary>
      <${View}
        name=${name}
        values=${values.map(({ value, count }) => ({ value: String(value), count }))}
        chosen=${chosen}
      />
    </details>
  `;
}

function Option({ name, value, count, chosen, text = format.fieldValue(name, value) }) {
  const isChosen = chosen.includes(value);
  const toggle = () => choose(name, isChosen ? chosen.filter((other) => other !== value) : [...chosen, value]);
  return html`
    <label class="option">
      <input type="checkbox" checked=${isChosen} onChange=${toggle} />
      <span>${text}</span><span class="count">${format.number(count)}</span>
    </label>
  `;
}

function useFirstFew(entries, isPinned) {
  const [showsAll, setShowsAll] = useState(false);
  const isLong = entries.length > SHOWN + 2;
  const shown = entries.filter((entry, place) => showsAll || !isLong || place < SHOWN || isPinned(entry));
  const more =
    isLong &&
    html`<button class="link" onClick=${() => setShowsAll(!showsAll)}>
      ${showsAll ? "Fewer" : `${entries.length - SHOWN} more`}
    </button>`;
  return [shown, more];
}

function List({ name, values, chosen }) {
  const absent = chosen
    .filter((value) => !values.some((one) => one.value === value))
    .map((value) => ({ value, count: 0 }));
  const [shown, more] = useFirstFew([...values, ...absent], ({ value }) => chosen.includes(value));
  return html`${shown.map((one) => html`<${Option} key=${one.value} name=${name} chosen=${chosen} ...${one} />`)}${more}`;
}

function Tree({ name, values, chosen, parent = "" }) {
  const isChild = ({ value }) => value.startsWith(parent) && !value.slice(parent.length).includes("/");
  const children = values.filter(isChild).sort((a, b) => a.value.localeCompare(b.value, undefined, { numeric: true }));
  const [shown, more] = useFirstFew(children, ({ value }) => chosen.some((one) => `${one}/`.startsWith(`${value}/`)));
  const branch = (one) => html`<${Branch} key=${one.value} name=${name} values=${values} chosen=${chosen} ...${one} />`;
  return html`<ul class="tree">
      ${shown.map(branch)}
    </ul>
    ${more}`;
}

function Branch({ name, values, chosen, value, count }) {
  const below = values.filter((one) => one.value.startsWith(`${value}/`));
  const [isOpen, setOpen] = useState(chosen.some((one) => one.startsWith(`${value}/`)));
  const text = value.split("/").at(-1);
  return html`
    <li>
      ${below.length > 0 && html`<${IconButton} icon="next" label=${`Folders in ${text}`} aria-expanded=${isOpen} onClick=${() => setOpen(!isOpen)} />`}
      <${Option} name=${name} value=${value} count=${count} chosen=${chosen} text=${text} />
      ${isOpen && html`<${Tree} name=${name} values=${below} chosen=${chosen} parent=${`${value}/`} />`}
    </li>
  `;
}

/** Choosing a year shows its months, and choosing a month its days. */
function Histogram({ name, values, chosen }) {
  const newestFirst = values.toReversed();
  const most = Math.max(...values.map(({ count }) => count));
  const wider = chosen.length === 1 && /^\d{4}-\d\d(-\d\d)?$/.test(chosen[0]) ? chosen[0].slice(0, -3) : null;
  const bar = ({ value, count }) => html`
    <button key=${value} class="bar" style=${{ "--share": count / most }} onClick=${() => choose(name, [value])}>
      <span>${format.date(value)}</span><span class="count">${format.number(count)}</span>
    </button>
  `;
  return html`
    ${chosen.length > 0 && html`<button class="link" onClick=${() => choose(name, wider ? [wider] : [])}>← ${wider ? format.date(wider) : "All dates"}</button>`}
    <div class="histogram">${newestFirst.map(bar)}</div>
  `;
}
