// Training, its outcome, and comparing and switching models.
import { grid } from "./grid.js";
import { $, api, counted, element, reporting, toast } from "./shared.js";

const MEASURES = { map: "mean average precision", mrr: "mean reciprocal rank", "ndcg@10": "nDCG@10" };
const signed = (number) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(3)}`;
const train = $("#train");
const compare = $("#compare");
let installCommand;

export async function showLearn() {
  const [status, { active, models, cannot_train }] = await Promise.all([api("status"), api("models")]);
  installCommand = cannot_train;
  const labels = Object.entries(status.labels).sort((a, b) => b[1] - a[1]);
  const commonest = labels.slice(0, 12).map(([name, count]) => `${name} ${count}`).join(", ");
  $("#material").textContent = labels.length || status.clicks
    ? `${counted(labels.length, "label")}${commonest && ` (${commonest})`} and ${counted(status.clicks, "click")} so far.`
    : "Select photos and give them a label, which a search finds at once. Training takes about 100 labelled photos. The results you open count too.";
  $("#models").replaceChildren(...models.map((model) => card(model, model.name === active)));
  $("#roll-back").disabled = models.length < 2;
  for (const [side, chosen] of [["left", models[0].name], ["right", models.at(-1).name]]) {
    compare.elements[side].replaceChildren(...models.map(({ name }) => element("option", { selected: name === chosen }, name)));
  }
}

function card({ name, method, learned_from, results }, isActive) {
  const summary = learned_from
    ? `${method}, from ${learned_from}: validation ${MEASURES[results.measure]} ${results.validation.after.toFixed(3)}`
    : "The encoder and your photos' words, untrained";
  return element(
    "li",
    { class: "card row" },
    element("div", {}, element("strong", {}, name), element("p", { class: "soft" }, summary)),
    isActive ? element("span", { class: "chip" }, "Active") : element("button", { "aria-label": `Use ${name}`, onclick: switchTo(name) }, "Use"),
  );
}

const switchTo = (name) => reporting(async () => {
  await api("models/active", { name }, { method: "PUT" });
  await showLearn();
  toast("Searches now use the active model");
});

function gain(title, before, after, comparison) {
  const line = (name, value) => [name, element("progress", { value, max: 1, "aria-label": name }), value.toFixed(3)].map((part) =>
    (typeof part === "string" ? element("span", {}, part) : part));
  const interval = `95% interval ${signed(comparison.low)} to ${signed(comparison.high)}, over ${comparison.queries} held-out cases`;
  return [
    element("h3", {}, title),
    element("div", { class: "gain" }, line(before, comparison.before), line(after, comparison.after)),
    element("p", { class: "soft" }, `${signed(comparison.after - comparison.before)} (${interval})`),
  ];
}

export function showTraining({ id, state, stage, done, result, error }) {
  $("button", train).disabled = state === "running";
  const stop = reporting(() => api(`jobs/${id}`, null, { method: "DELETE" }));
  const parts = {
    running: () => [element("p", {}, done ? `${stage}: ${done}` : stage), element("progress", { "aria-label": "Training" }), element("button", { class: "quiet", onclick: stop }, "Stop")],
    failed: () => [element("p", { class: "error" }, error)],
    done: () => [
      element("strong", {}, `${result.name} is ${result.activated ? "now active" : "saved but not active"}, because ${result.reason}.`),
      element("ul", {}, ...result.used.map(({ amount, method, reason }) => element("li", {}, `${amount}: ${method ? "used" : `not in the model: ${reason}`}`))),
      gain(`Validation, which decided: ${MEASURES[result.measure]}`, result.against, result.name, result.validation),
      result.test && gain("Test, which chose nothing", "zero-shot", result.name, result.test),
    ],
  };
  $("#outcome").replaceChildren(element("div", { class: "card" }, ...parts[state]()));
}

train.addEventListener("submit", reporting(async () => {
  if (installCommand) return showTraining({ state: "failed", error: installCommand });
  showTraining(await api("jobs/train", { learn_from: train.elements.source.value || null }));
  dispatchEvent(new Event("changed"));
}));

$("#roll-back").addEventListener("click", switchTo("previous"));

compare.addEventListener("submit", reporting(async () => {
  const sides = ["left", "right"].map(async (side) => {
    const model = compare.elements[side].value;
    const found = await api("search", { q: compare.elements.q.value, model, k: 18, explain: true })
      .then(({ hits }) => grid(hits, `Results of ${model}`), (error) => element("p", { class: "soft" }, error.message));
    return element("div", {}, element("h3", {}, model), found);
  });
  $("#sides").replaceChildren(...(await Promise.all(sides)));
}));
