// A training's report in an owner's words, and two models' results as pictures.
import { capitalised, counted, instant } from "../format.js";
import { api, useLive } from "../state/server.js";
import { html, useState } from "../ui.js";
import { Loaded, Thumbnail } from "./parts.js";

const UNTRAINED = "zero-shot";
const ENOUGH_CASES = 8; // as in training/verdict.py
const SHOWN_HITS = 8;
const SOURCES = { labels: "labels", captions: "captions", clicks: "opened and marked results" };
const points = (score) => Math.round(100 * score);

export function titleOf(name, { capital = false } = {}) {
  if (name !== UNTRAINED) return name;
  return capital ? "The standard search" : "the standard search";
}

export function Verdict({ model: { name, created, learned_from: source, results: report }, models }) {
  if (name === UNTRAINED)
    return html`<p>It knows everyday things and your items' words, and has learned nothing else from you.</p>`;
  const amounts = report.used?.filter((use) => use.method).map((use) => use.amount) ?? [`your ${SOURCES[source]}`];
  const changes = [...(report.gained ?? []), ...(report.lost ?? [])];
  const canShow = changes.length > 0 && models.some((model) => model.name === report.against);
  return html`
    <p>${created && `Trained on ${instant(created)}. `}It learned from ${amounts.join("; ")}.</p>
    <p><b>${conclusion(report)}</b></p>
    <${Scores} name=${name} source=${source} comparison=${report.test} />
    ${canShow && html`<${Changes} title="Searches that gained" changes=${report.gained} pair=${[report.against, name]} />`}
    ${canShow && html`<${Changes} title="Searches that lost" changes=${report.lost} pair=${[report.against, name]} />`}
  `;
}

function conclusion({ activated, against, validation, checks = [], reason }) {
  const baseline = titleOf(against);
  const needed = reason.match(/about ([\d,]+)/i)?.[1];
  const remedy = needed ? ` It would take about ${needed} examples to tell.` : "";
  const spoiled = checks.find((check) => !check.passed);
  if (activated) return `It helped: it was clearly better than ${baseline}.`;
  if (spoiled)
    return `It made some searches worse: of ${spoiled.queries} ${spoiled.kind}, ${spoiled.after} found their answer, where ${spoiled.before} did before.`;
  if (validation.queries < ENOUGH_CASES) return `There was too little to tell whether it helps.${remedy}`;
  if (validation.high < 0 || reason.includes("clearly worse")) return `It did not help: it was worse than ${baseline}.`;
  return `It was not clearly better than ${baseline}.${remedy}`;
}

/** Every card has the same baseline, so that their gains compare. */
function Scores({ name, source, comparison }) {
  if (!comparison || comparison.queries < ENOUGH_CASES) return null;
  const line = (model, score) =>
    html`<span>${titleOf(model, { capital: true })}</span><meter value=${score} aria-label=${titleOf(model)} /><b
        >${points(score)}</b
      >`;
  return html`
    <div class="scores">${line(UNTRAINED, comparison.before)}${line(name, comparison.after)}</div>
    <p class="soft">
      Out of 100, for putting the right items first, on ${SOURCES[source]} that were kept back
      (${counted(comparison.queries, "case")}).
    </p>
  `;
}

function Changes({ title, changes, pair }) {
  const [isOpen, setOpen] = useState(false);
  if (!changes.length) return null;
  const change = ({ query, before, after }) =>
    html`<h4>“${query}”: from ${points(before)} to ${points(after)}</h4>
      <${Pair} query=${query} pair=${pair} />`;
  return html`
    <details onToggle=${(event) => setOpen(event.target.open)}>
      <summary>${title} (${changes.length})</summary>
      ${isOpen && changes.map(change)}
    </details>
  `;
}

const Pair = ({ query, pair }) =>
  html`<div class="sides">${pair.map((model) => html`<${Side} query=${query} model=${model} />`)}</div>`;

function Side({ query, model }) {
  const found = useLive(`${model} ${query}`, () => api("search", { q: query, model, k: SHOWN_HITS, log: false }), {
    follows: false,
  });
  const pictures = ({ hits }) =>
    html`<ul class="pictures">
      ${hits.map((hit) => html`<li><${Thumbnail} item=${hit} loading="lazy" /></li>`)}
    </ul>`;
  return html`<div>
    <p class="soft">${titleOf(model, { capital: true })}</p>
    <${Loaded} from=${found}>${pictures}<//>
  </div>`;
}

/** Two lists of models for a form, named `first` and `second`. */
export function ModelChoices({ models, active }) {
  const other = models.findLast((model) => model.name !== active).name;
  const option = (name, chosen) =>
    html`<option value=${name} defaultSelected=${name === chosen}>${titleOf(name, { capital: true })}</option>`;
  const choice = (name, chosen) => html`
    <select name=${name} aria-label=${`${capitalised(name)} model`}>
      ${models.map((model) => option(model.name, chosen))}
    </select>
  `;
  return html`${choice("first", active)}${choice("second", other)}`;
}

export function SideBySide({ models, active }) {
  const [asked, setAsked] = useState(null);
  function compare(event) {
    event.preventDefault();
    setAsked(Object.fromEntries(new FormData(event.target)));
  }
  return html`
    <section aria-label="Try two models">
      <h2>Try two models on any search</h2>
      <form class="row" onSubmit=${compare}>
        <input name="query" aria-label="A search to compare on" placeholder="Type a search" required />
        <${ModelChoices} models=${models} active=${active} /><button>Compare</button>
      </form>
      ${asked && html`<${Pair} query=${asked.query} pair=${[asked.first, asked.second]} />`}
    </section>
  `;
}
