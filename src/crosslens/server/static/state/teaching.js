// Labels and marks: each action changes the server, shows what it did, and can be undone.
import { counted } from "../format.js";
import { signal } from "../ui.js";
import { reporting, tell } from "./messages.js";
import { results } from "./results.js";
import { api, takePulse } from "./server.js";

/** Counts the changes to marks, which no revision of the server shows. */
export const marksChanged = signal(0);

async function sendLabel(items, name, change) {
  const changed = await api("labels?report=true", { ids: items.map((item) => item.id), [change]: [name] });
  results.peek().patch(changed);
  results.peek().edits.value++;
  await takePulse().catch(() => {});
  return changed;
}

/** A product's tile stands for all of its variants, unless they are open beside it. */
async function withVariants(items) {
  const isFolded = (item) => item.fields.group && item.group_size > 1 && !item.version;
  const all = [];
  for (const item of items) all.push(...(isFolded(item) ? await api(`items/${item.key}/group`) : [item]));
  return all;
}

/** Adds a label, or with `change` "remove" takes it off. Returns whether the server took the request. */
export const label = reporting(async (chosen, name, change = "add") => {
  const items = await withVariants(chosen);
  const changed = await sendLabel(items, name, change);
  const [verb, preposition, state] =
    change === "add" ? ["Added", "to", "already had"] : ["Removed", "from", "did not have"];
  const unchanged = new Set(items.map((item) => item.key)).size - changed.length;
  const done = changed.length
    ? `${verb} “${name}” ${preposition} ${counted(changed.length, "item")}.`
    : "Nothing changed.";
  async function undo() {
    const undone = await sendLabel(changed, name, change === "add" ? "remove" : "add");
    tell(`Undone for ${counted(undone.length, "item")}.`);
  }
  tell(unchanged ? `${done} ${counted(unchanged, "item")} ${state} it.` : done, { undo: changed.length ? undo : null });
  return true;
});

export async function unmark(query, { id }) {
  await api(`marks?${new URLSearchParams({ query, id })}`, null, { method: "DELETE" });
  marksChanged.value++;
}

async function sendMark(search, hit, verdict) {
  const query = search.request.q;
  if (verdict) await api("marks", { query, [verdict]: [hit.id] }).then(() => marksChanged.value++);
  else await unmark(query, hit);
  await search.reload();
}

/** Marks a hit "right" or "wrong", or with null takes its mark back. `earlier` is the mark that it had. */
export const mark = reporting(async (hit, verdict, earlier = null) => {
  const search = results.peek();
  await sendMark(search, hit, verdict);
  const effect =
    { right: "Marked right: it is now pinned", wrong: "Marked wrong: it is now left out" }[verdict] ??
    "No longer marked";
  async function undo() {
    await sendMark(search, hit, earlier);
    tell("Undone.");
  }
  tell(`${effect} for “${search.request.q}”.`, { undo });
});
