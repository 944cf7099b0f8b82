// Drawing a box on a picture, by pointer or by keyboard. A box is x0, y0, x1, y1 in fractions from the top left.
import { html, useLayoutEffect, useRef, useState } from "../ui.js";

const [STEP, SMALLEST] = [0.05, 0.02];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamped = (value, low = 0, high = 1) => Math.min(Math.max(value, low), high);

export function Box({ box: [x0, y0, x1, y1], ...rest }) {
  const style = {
    left: `${100 * x0}%`,
    top: `${100 * y0}%`,
    width: `${100 * (x1 - x0)}%`,
    height: `${100 * (y1 - y0)}%`,
  };
  return html`<div class="box" style=${style} ...${rest} />`;
}

/** Holds a picture at its own shape, so that what lies over it can be placed in fractions. */
export function Framed({ source, alt, children, ...rest }) {
  const [shape, setShape] = useState(1);
  const measure = ({ target }) => setShape(target.naturalWidth / target.naturalHeight);
  const { onError, ...frame } = rest;
  return html`
    <div class="stage">
      <div class="frame" style=${{ "--shape": shape }} ...${frame}>
        <img src=${source} alt=${alt} draggable=${false} onLoad=${measure} onError=${onError} />${children}
      </div>
    </div>
  `;
}

export function BoxPicker({ source, initial = "", onPick, onCancel }) {
  const [box, setBox] = useState(initial ? initial.split(",").map(Number) : [0.25, 0.25, 0.75, 0.75]);
  const [start, handle] = [useRef(null), useRef()];
  useLayoutEffect(() => handle.current.querySelector(".box").focus(), []);
  const pick = (chosen) => onPick(chosen.map((edge) => Number(edge.toFixed(3))).join(","));

  function pointAt({ currentTarget, clientX, clientY }) {
    const { left, top, width, height } = currentTarget.getBoundingClientRect();
    return [clamped((clientX - left) / width), clamped((clientY - top) / height)];
  }

  function drawnTo(event) {
    const [[x0, y0], [x1, y1]] = [start.current, pointAt(event)];
    return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
  }

  const drawing = {
    onPointerDown(event) {
      event.currentTarget.setPointerCapture(event.pointerId);
      start.current = pointAt(event);
    },
    onPointerMove(event) {
      if (start.current) setBox(drawnTo(event));
    },
    onPointerUp(event) {
      const drawn = start.current && drawnTo(event);
      start.current = null;
      if (drawn && isLargeEnough(drawn)) pick(drawn);
    },
  };

  function press(event) {
    if (event.key === "Enter" && isLargeEnough(box)) pick(box);
    else if (ARROWS[event.key]) setBox((event.shiftKey ? resized : moved)(box, ...ARROWS[event.key]));
    else return;
    event.preventDefault();
  }

  return html`
    <div class="box-picker" ref=${handle}>
      <${Framed} source=${source} alt="The picture to choose a part of" ...${drawing}>
        <${Box}
          box=${box}
          tabindex="0"
          role="application"
          aria-label="The chosen part"
          aria-describedby="box-help"
          onKeyDown=${press}
        />
      <//>
      <p class="row">
        <span id="box-help">Drag around a part. Or move the box with the arrows, and resize it with Shift.</span>
        <button class="primary" disabled=${!isLargeEnough(box)} onClick=${() => pick(box)}>Search this part</button>
        <button onClick=${onCancel}>Cancel</button>
      </p>
    </div>
  `;
}

const isLargeEnough = ([x0, y0, x1, y1]) => x1 - x0 >= SMALLEST && y1 - y0 >= SMALLEST;

function moved([x0, y0, x1, y1], right, down) {
  const [dx, dy] = [clamped(right * STEP, -x0, 1 - x1), clamped(down * STEP, -y0, 1 - y1)];
  return [x0 + dx, y0 + dy, x1 + dx, y1 + dy];
}

const resized = ([x0, y0, x1, y1], right, down) => [
  x0,
  y0,
  clamped(x1 + right * STEP, x0 + STEP),
  clamped(y1 + down * STEP, y0 + STEP),
];
