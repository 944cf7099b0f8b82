// Above the results: how many there are, what the search was taken to mean, and its order.
import * as format from "../format.js";
import { refine, route } from "../state/address.js";
import { about, pulse } from "../state/server.js";
import { html } from "../ui.js";
import { FiltersButton } from "./filters.js";
import { Chip } from "./parts.js";

const ORDERS = {
  "date:desc": "Newest first",
  date: "Oldest first",
  price: "Lowest price",
  "price:desc": "Highest price",
  "rating:desc": "Best rated",
};

export function Toolbar({ search }) {
  const { summary } = search.list.value;
  const { where, not, box, literal } = route.value;
  const without = (values, one) => values.filter((other) => other !== one);
  const understood = summary?.understood ?? [];
  return html`
    <div class="toolbar">
      <p class="total" role="status">${summary && total(search, summary)}</p>
      <${FiltersButton} search=${search} />
      ${!search.isBrowsing && about.value.captions && html`<${Target} />`}
      <${Order} search=${search} />
    </div>
    <div class="chips">
      ${understood.map(
        (meaning, place) =>
          html`<${Chip}
            text=${format.filter(meaning)}
            onRemove=${() => refine({ q: summary.understood_without[place] })}
          />`,
      )}
      ${where.map((one) => html`<${Chip} text=${format.filter(one)} onRemove=${() => refine({ where: without(where, one) })} />`)}
      ${not.map((one) => html`<${Chip} text=${`Without ${one}`} onRemove=${() => refine({ not: without(not, one) })} />`)}
      ${box && html`<${Chip} text="A part of the example" onRemove=${() => refine({ box: "" })} />`}
      ${literal && html`<${Chip} text="Words as typed" onRemove=${() => refine({ literal: "" })} />`}
      ${summary?.corrected && html`<span>Searched for “${summary.corrected}”.</span>`}
      ${
        (summary?.corrected || understood.length > 0) &&
        html`<button class="link" onClick=${() => refine({ literal: "1" })}>Search the words as typed</button>`
      }
    </div>
    ${summary?.concepts.length > 0 && html`<p class="soft">Uses your examples of ${summary.concepts.join(", ")}.</p>`}
    ${summary?.hints.map((hint) => html`<p class="soft">${hint}</p>`)}
  `;
}

function total(search, summary) {
  if (search.isBrowsing) return format.counted(summary.total, "item");
  if (!summary.hits.length) return "No results";
  return summary.total ? format.counted(summary.total, "match", "matches") : "No sure match";
}

function Choice({ label, value, options, onChoose }) {
  return html`
    <select aria-label=${label} value=${value} onChange=${(event) => onChoose(event.target.value)}>
      ${options.map(([own, text]) => html`<option value=${own}>${text}</option>`)}
    </select>
  `;
}

function Target() {
  const options = Object.entries({ "": "Pictures", texts: "Captions" });
  return html`<${Choice}
    label="What to find"
    value=${route.value.target}
    options=${options}
    onChoose=${(target) => refine({ target })}
  />`;
}

function Order({ search }) {
  const [{ sort }, { fields }] = [route.value, pulse.value];
  const isTimeline = search.isBrowsing && fields.includes("date");
  const options = Object.entries(ORDERS).filter(([order]) => fields.includes(order.split(":")[0]));
  if (!isTimeline) options.unshift(["", search.isBrowsing ? "Last added" : "Best match"]);
  if (sort && !ORDERS[sort]) options.push([sort, `By ${sort}`]);
  if (options.length < 2) return null;
  return html`<${Choice}
    label="Sort"
    value=${sort || options[0][0]}
    options=${options}
    onChoose=${(order) => refine({ sort: order })}
  />`;
}
