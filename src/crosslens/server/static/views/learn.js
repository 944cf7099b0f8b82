// Which model is in use, what it learned from, and whether that helped.
import { counted, instant } from "../format.js";
import { reporting, tell } from "../state/messages.js";
import { api, jobOf, takePulse, useLive } from "../state/server.js";
import { html } from "../ui.js";
import { Loaded } from "./parts.js";
import { Report } from "./report.js";
import { SideBySide, Verdict, titleOf } from "./verdict.js";

export function Learn() {
  const loaded = useLive("learn", async () => {
    const [models, status, marks] = await Promise.all([api("models"), api("status"), api("marks")]);
    return { ...models, status, marks };
  });
  return html`<div class="page">
    <h1>Learn</h1>
    <${Loaded} from=${loaded}>${(data) => html`<${Models} ...${data} reload=${loaded.reload} />`}<//>
  </div>`;
}

function Models({
  active,
  previous,
  models,
  cannot_train: cannotTrain,
  is_comparing: isComparing,
  status,
  marks,
  reload,
}) {
  const named = (name) => models.find((model) => model.name === name);
  const use = (name) =>
    reporting(async (event) => {
      if (event.detail > 1) return; // a double click is one wish
      try {
        await api("models/active", { name, expected: active }, { method: "PUT" });
      } finally {
        await reload();
      }
      const now = await api("models");
      const ending = isComparing && !now.is_comparing ? " That ended the live comparison." : "";
      tell(`Searches now use ${titleOf(now.active)}.${ending}`);
    });
  const card = (model) => html`
    <li key=${model.name} class="card" data-model=${model.name}>
      <div class="row">
        <h3>${titleOf(model.name, { capital: true })}</h3>
        ${model.name === active ? html`<span class="chip">In use</span>` : html`<button aria-label=${`Use ${titleOf(model.name)}`} onClick=${use(model.name)}>Use</button>`}
      </div>
      <${Verdict} model=${model} models=${models} />
    </li>
  `;
  const { created } = named(active);
  return html`
    <section class="card in-use" aria-label="In use">
      <h2>Searches use ${titleOf(active)}</h2>
      <p>
        ${created ? `It was trained on ${instant(created)}.` : "It needs no training."} Your labels and marks count at
        once, under any model.
      </p>
      ${isComparing && html`<p>For now they mix two models, in the live comparison below. Switching models ends it.</p>`}
      ${previous && html`<button onClick=${use("previous")}>Go back to ${titleOf(previous)}</button>`}
    </section>
    <${Training} status=${status} marks=${marks} cannotTrain=${cannotTrain} newest=${models.at(-1)} active=${active} />
    <h2>Models</h2>
    <ul>
      ${models.toReversed().map(card)}
    </ul>
    ${models.length > 1 && html`<${SideBySide} models=${models} active=${active} />`}
    <${Report} models=${models} active=${active} onChange=${reload} />
  `;
}

function Training({ status, marks, cannotTrain, newest, active }) {
  const job = jobOf("train");
  const start = reporting(async () => {
    await api("jobs/train", {});
    await takePulse();
  });
  const stop = reporting(async () => {
    await api(`jobs/${job.id}`, null, { method: "DELETE" });
    await takePulse();
  });
  const amounts = [
    [Object.keys(status.labels).length, "label"],
    [marks.length, "marked result"],
    [status.clicks, "opened result"],
    [status.captions, "caption"],
  ];
  const material = amounts.filter(([count]) => count).map((amount) => counted(...amount));
  const outcomes = {
    running: () => html`Training. This can take some minutes, and searches go on. <progress aria-label="Training" />`,
    failed: () => html`<span class="error">The last training made no model. ${job.error}</span>`,
    done: () =>
      newest.created &&
      `The last training made ${newest.name}, which is ${newest.name === active ? "in use" : "not in use"}.`,
  };
  return html`
    <section class="card training" aria-label="Training">
      <h2>Train a new model</h2>
      <p>
        ${material.length ? `There is this to learn from: ${material.join(", ")}. ` : "There is nothing to learn from yet. "}
        It takes about 100 labelled pictures, or 40 searches in which you opened or marked results. A new model is put
        to use only if it clearly helps.
      </p>
      ${cannotTrain && html`<p class="error">${cannotTrain}</p>`}
      <p role="status">${job && outcomes[job.state]()}</p>
      ${job?.state === "running" ? html`<button onClick=${stop}>Stop</button>` : html`<button class="primary" disabled=${Boolean(cannotTrain)} onClick=${start}>Train</button>`}
    </section>
  `;
}
