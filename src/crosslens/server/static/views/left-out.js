// The items that the owner has left out of a search or a label, each with a way back.
import { thumbnail } from "../items.js";
import { reporting, tell } from "../state/messages.js";
import { api, useLive } from "../state/server.js";
import { marksChanged, unmark } from "../state/teaching.js";
import { html, useEffect } from "../ui.js";
import { IconButton, Preview } from "./parts.js";

/** A label's counter-examples are the wrong marks of its name. */
export function LeftOut({ query, title, onChange }) {
  const { data: marks = [], reload } = useLive(query, () => api(`marks?${new URLSearchParams({ query })}`));
  useEffect(() => void reload(), [marksChanged.value]);
  const wrong = marks.filter((mark) => !mark.right);
  const takeBack = reporting(async (mark) => {
    await unmark(query, mark);
    await onChange?.();
    tell(`No longer left out for “${query}”.`);
  });
  const picture = (mark) => html`
    <li key=${mark.key}>
      <${Preview} src=${thumbnail(mark)} alt=${mark.id} loading="lazy" />
      <${IconButton} icon="close" label=${`Take back: ${mark.id}`} onClick=${() => takeBack(mark)} />
    </li>
  `;
  if (!wrong.length) return null;
  return html`
    <details class="left-out">
      <summary>${title} (${wrong.length})</summary>
      <ul class="pictures">
        ${wrong.map(picture)}
      </ul>
    </details>
  `;
}
