// The search box, with its completions and its example images.
import { capitalised } from "../format.js";
import { refine, route } from "../state/address.js";
import { exampleSource, searchByFile } from "../state/examples.js";
import { api } from "../state/server.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../ui.js";
import { BoxPicker } from "./box-picker.js";
import { Chip, Dialog, IconButton, Preview, useKeys } from "./parts.js";

const PAUSE_MILLISECONDS = 250;
const UNNAMED_KINDS = ["query", "word"];

export function SearchBox() {
  const [input, files] = [useRef(), useRef()];
  const { draft, type, commit, endBurst } = useDraft();
  const [isOpen, setOpen] = useState(false);
  const [chosen, setChosen] = useState(-1);
  const completions = useCompletions(isOpen ? draft : "");
  useKeys({ "/": () => input.current.select() });
  useDroppedImages();

  function submit(text) {
    commit(text);
    endBurst();
    setOpen(false);
    setChosen(-1);
  }

  function press(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step && completions.length) setChosen(Math.min(Math.max(chosen + step, -1), completions.length - 1));
    else if (step === 1) document.querySelector(".tile [tabindex='0']")?.focus();
    else if (event.key === "Enter") submit(completions[chosen]?.text ?? draft);
    else if (event.key === "Escape" && completions.length) setOpen(false);
    else return;
    event.preventDefault();
  }

  function change(event) {
    type(event.target.value);
    setOpen(true);
    setChosen(-1);
  }

  function leave() {
    setOpen(false);
    endBurst();
  }

  function chooseFile(event) {
    searchByFile(event.target.files[0]);
    event.target.value = "";
  }

  const option = ({ text, kind }, place) => html`
    <li id="completion-${place}" role="option" aria-selected=${place === chosen} onClick=${() => submit(text)}>
      ${text}${!UNNAMED_KINDS.includes(kind) && html`<small>${capitalised(kind)}</small>`}
    </li>
  `;
  return html`
    <div class="search-box" role="search">
      <${Examples} />
      <input
        ref=${input}
        type="search"
        role="combobox"
        aria-label="Search"
        aria-autocomplete="list"
        aria-controls="completions"
        aria-expanded=${completions.length > 0}
        aria-activedescendant=${completions[chosen] ? `completion-${chosen}` : null}
        placeholder="Describe it, or drop an image"
        maxlength="2000"
        autocomplete="off"
        value=${draft}
        onInput=${change}
        onKeyDown=${press}
        onBlur=${leave}
      />
      <${IconButton} icon="image" label="Search with an image file" onClick=${() => files.current.click()} />
      <input ref=${files} type="file" hidden onChange=${chooseFile} />
      <ul
        id="completions"
        role="listbox"
        aria-label="Completions"
        hidden=${!completions.length}
        onMouseDown=${(event) => event.preventDefault()}
      >
        ${completions.map(option)}
      </ul>
    </div>
  `;
}

/** Typed text reaches the address after a pause. One burst of typing is one step in the browser's history. */
function useDraft() {
  const { q } = route.value;
  const [typed, setTyped] = useState(null);
  const [timer, pending, isInBurst] = [useRef(), useRef(null), useRef(false)];

  function commit(text) {
    clearTimeout(timer.current);
    pending.current = null;
    setTyped(null);
    if (text === route.peek().q && !route.peek().view) return;
    refine({ q: text, literal: "" }, { replace: isInBurst.current });
    isInBurst.current = true;
  }

  function type(text) {
    pending.current = text;
    setTyped(text);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => commit(text), PAUSE_MILLISECONDS);
  }

  function endBurst() {
    if (pending.current !== null) commit(pending.current);
    isInBurst.current = false;
  }

  useLayoutEffect(() => {
    function goneBack() {
      clearTimeout(timer.current);
      pending.current = null;
      setTyped(null);
      isInBurst.current = false;
    }
    addEventListener("popstate", goneBack);
    return () => removeEventListener("popstate", goneBack);
  }, []);
  return { draft: typed ?? q, type, commit, endBurst };
}

function useCompletions(text) {
  const [completions, setCompletions] = useState([]);
  useEffect(() => {
    let isCurrent = true;
    if (!text.trim()) setCompletions([]);
    else {
      api(`complete?${new URLSearchParams({ q: text })}`).then(
        (answer) => isCurrent && setCompletions(answer.completions.filter((one) => one.text !== text)),
        () => isCurrent && setCompletions([]),
      );
    }
    return () => (isCurrent = false);
  }, [text]);
  return text.trim() ? completions : [];
}

function useDroppedImages() {
  useEffect(() => {
    addEventListener("paste", (event) => searchByFile(event.clipboardData.files[0]));
    addEventListener("dragover", (event) => event.preventDefault());
    addEventListener("drop", (event) => {
      event.preventDefault();
      searchByFile(event.dataTransfer.files[0]);
    });
  }, []);
}

function Examples() {
  const { like, image, box } = route.value;
  const [enlarged, setEnlarged] = useState(null);
  const examples = like.map((id) => ({
    source: `api/thumbnail?${new URLSearchParams({ id })}`,
    without: { like: like.filter((other) => other !== id), box: "" },
  }));
  if (image) examples.push({ source: exampleSource(image), without: { image: "", box: "" } });

  function pick(part) {
    setEnlarged(null);
    refine({ box: part });
  }

  const chip = ({ source, without }) => html`
    <${Chip} text="the example image" onRemove=${() => refine(without)}>
      <button
        class="example"
        aria-label="Choose a part of the example"
        disabled=${examples.length > 1}
        onClick=${() => setEnlarged(source)}
      >
        <${Preview} src=${source} alt="" instead="?" />
      </button>
    <//>
  `;
  return html`
    ${examples.map(chip)}
    ${
      enlarged &&
      html`<${Dialog} class="example-dialog" label="The example image" onClose=${() => setEnlarged(null)}>
        <${BoxPicker} source=${enlarged} initial=${box} onPick=${pick} onCancel=${() => setEnlarged(null)} />
      <//>`
    }
  `;
}
