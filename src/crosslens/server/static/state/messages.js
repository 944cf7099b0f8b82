// What the reader is told after an action. Each message is written from the server's answer.
import { signal } from "../ui.js";

const MILLISECONDS = 8000;

/** `{ text, undo, isError }`, or null. */
export const message = signal(null);
let timer;

export function tell(text, { undo, isError = false } = {}) {
  clearTimeout(timer);
  message.value = { text, undo, isError };
  // What can be undone stays until the next message, since a keyboard takes a while to reach it.
  if (!undo) timer = setTimeout(() => (message.value = null), MILLISECONDS);
}

/** Wraps an action, so that its failure is shown. */
export function reporting(action) {
  return async (...given) => {
    try {
      return await action(...given);
    } catch (error) {
      tell(error.message, { isError: true });
    }
  };
}

export const undoLast = reporting(async () => {
  const undo = message.value?.undo;
  if (!undo) return;
  message.value = null;
  await undo();
});
