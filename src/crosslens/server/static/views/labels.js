// The owner's labels. Each has its examples, and suggestions to confirm one at a time.
import { counted } from "../format.js";
import { nameOf, thumbnail } from "../items.js";
import { NO_SEARCH, refined, route } from "../state/address.js";
import { reporting, tell } from "../state/messages.js";
import { api, useLive } from "../state/server.js";
import { label, marksChanged } from "../state/teaching.js";
import { html, useRef, useState } from "../ui.js";
import { LeftOut } from "./left-out.js";
import { IconButton, Link, Loaded, Preview, Thumbnail, useKeys } from "./parts.js";

const [EXAMPLES, SUGGESTIONS, LABELS] = [60, 8, 300];

export const Labels = () =>
  route.value.label ? html`<${Concept} key=${route.value.label} name=${route.value.label} />` : html`<${AllLabels} />`;

function AllLabels() {
  const status = useLive("status", () => api("status"));
  const [wanted, setWanted] = useState("");
  function list({ labels }) {
    const all = Object.entries(labels);
    if (!all.length)
      return html`<p>
        Select some pictures and give them a label, such as a pet's name. A search for it then finds their like.
      </p>`;
    const found = all.filter(([name]) => name.toLowerCase().includes(wanted.toLowerCase()));
    const card = ([name, count]) =>
      html`<li>
        <${Link} class="card" to=${{ label: name }}><b>${name}</b> ${counted(count, "example")}<//>
      </li>`;
    return html`
      <p class="row">
        <input
          aria-label="Find a label"
          placeholder="Find a label"
          onInput=${(event) => setWanted(event.target.value)}
        />
        <a href="api/labels.csv" download>Export as a table</a
        ><a href="api/sidecars.zip" download>Export as XMP sidecars</a>
      </p>
      <ul class="labels-list">
        ${found.slice(0, LABELS).map(card)}
      </ul>
      ${found.length > LABELS && html`<p class="soft">Type to find the other ${found.length - LABELS}.</p>`}
    `;
  }
  return html`<div class="page">
    <h1>Labels</h1>
    <${Loaded} from=${status}>${list}<//>
  </div>`;
}

function Concept({ name }) {
  const where = [`label=${name}`];
  const examples = useLive(name, () => api("search", { where, k: EXAMPLES, group: false }));
  function reload() {
    marksChanged.value++;
    examples.reload();
  }
  const example = (item) => html`
    <li key=${item.key}>
      <${Link} to=${refined({ ...NO_SEARCH, where, item: item.key })}><${Thumbnail} item=${item} loading="lazy" /><//>
      <${IconButton}
        icon="close"
        label=${`Remove the label from ${nameOf(item)}`}
        onClick=${() => label([item], name, "remove")}
      />
    </li>
  `;
  const list = ({ hits, total }) => html`
    <h2>${counted(total, "example")}</h2>
    <ul class="pictures">
      ${hits.map(example)}
    </ul>
    ${total > hits.length && html`<p><${Link} to=${refined({ ...NO_SEARCH, where })}>See them all<//></p>`}
  `;
  return html`
    <div class="page">
      <p><${Link} to=${{ label: "" }}>← All labels<//></p>
      <h1>${name}</h1>
      <p><${Link} to=${refined({ ...NO_SEARCH, q: name })}>Search for “${name}”<//></p>
      <${Suggestions} name=${name} onAnswer=${reload} />
      <${Loaded} from=${examples}>${list}<//>
      <${LeftOut} query=${name} title=${`Not “${name}”`} />
    </div>
  `;
}

/** The queue is the reader's: it moves on only when they answer, and is renewed from those answers when it runs out. */
function Suggestions({ name, onAnswer }) {
  const [round, setRound] = useState(0);
  const [answered, setAnswered] = useState(new Set());
  const isSending = useRef(false);
  const load = () =>
    api(`labels/to-confirm?${new URLSearchParams({ name, k: Math.min(SUGGESTIONS + answered.size, 500) })}`);
  const loaded = useLive(round, load, { follows: false });
  const [returned, setReturned] = useState([]);
  const isOpen = (item, place, all) =>
    !answered.has(item.key) && all.findIndex((one) => one.key === item.key) === place;
  const queue = [...returned, ...(loaded.data ?? [])].filter(isOpen).slice(0, SUGGESTIONS);

  function moveOn(item) {
    setAnswered((old) => new Set(old).add(item.key));
    if (queue.length === 1 || (answered.size + 1) % SUGGESTIONS === 0) setRound(round + 1);
  }

  const answer = reporting(async (isIt) => {
    const [item] = queue;
    if (!item || isSending.current) return;
    const part = { [isIt ? "ids" : "counter_examples"]: [item.id] };
    isSending.current = true;
    await api("labels", { ...part, add: [name] }).finally(() => (isSending.current = false));
    async function undo() {
      await api("labels", { ...part, remove: [name] });
      setReturned((old) => [item, ...old]);
      setAnswered((old) => new Set([...old].filter((key) => key !== item.key)));
      tell("Undone.");
      onAnswer();
    }
    tell(isIt ? `Labelled “${name}”.` : `Noted as not “${name}”.`, { undo });
    moveOn(item);
    onAnswer();
  });
  const skip = () => queue[0] && moveOn(queue[0]);
  useKeys({ y: () => answer(true), n: () => answer(false), s: skip });

  const button = (text, key, onClick, rest) =>
    html`<button aria-keyshortcuts=${key} onClick=${onClick} ...${rest}>${text} <kbd>${key}</kbd></button>`;
  const nothing = loaded.data
    ? "There is nothing more to ask about."
    : loaded.error
      ? "There are no suggestions until it has an example."
      : "Looking…";
  return html`
    <section class="card suggestions" aria-label="Suggestions">
      <h2>Is this “${name}”?</h2>
      <div class="asked" data-id=${queue[0]?.id}>
        ${queue[0] ? html`<${Preview} src=${thumbnail(queue[0], "large")} alt=${nameOf(queue[0])} />` : html`<p class="soft">${nothing}</p>`}
      </div>
      <p class="row">
        ${button("Yes", "Y", () => answer(true), { class: "primary" })}${button("No", "N", () => answer(false))}${button("Skip", "S", skip)}
      </p>
      <div class="previews">
        ${queue.slice(1).map((item) => html`<${Thumbnail} key=${item.key} item=${item} alt="" instead="" />`)}
      </div>
    </section>
  `;
}
