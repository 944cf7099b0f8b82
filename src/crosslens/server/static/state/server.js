// Talking to the server, and what is known of it.
import { computed, effect, signal, useEffect, useRef, useState } from "../ui.js";

const PULSE_MILLISECONDS = 1500;
const SILENCE_MILLISECONDS = 20_000;

/** What the server offers. */
export const about = signal(null);
/** Its collection, revision, fields and jobs. */
export const pulse = signal(null);
/** Why it cannot be used now, or nothing. */
export const outage = signal("");

/** Changes whenever what the server would answer may have: an item, the model, a job's end, or its return. */
export const version = computed(() => {
  const ended = pulse.value?.jobs.map((job) => job.state !== "running" && job.id);
  return JSON.stringify([pulse.value?.revision, ended, outage.value]);
});

export const jobOf = (kind) => pulse.value?.jobs.find((job) => job.kind === kind);

/** Returns a route's JSON, or with `raw` its response. A failure throws what to tell the reader. */
export async function api(path, body, { method = body ? "POST" : "GET", raw = false, signal } = {}) {
  let response;
  try {
    const headers = { "content-type": "application/json" };
    response = await fetch(`api/${path}`, { method, headers, signal, body: body && JSON.stringify(body) });
  } catch {
    outage.value = "The server is not answering. This page keeps trying.";
    throw new Error("The server did not answer.");
  }
  if (response.ok) return raw ? response : response.status === 204 ? null : response.json();
  const { detail = `The server answered ${response.status}.` } = await response.json().catch(() => ({}));
  const message = Array.isArray(detail) ? `${detail[0].loc.at(-1)}: ${detail[0].msg}` : detail;
  if (response.status === 401) outage.value = "This server needs its token. Open the link that it printed.";
  if ([502, 504].includes(response.status)) outage.value = "The server is not answering. This page keeps trying.";
  throw Object.assign(new Error(message), { isFinal: [400, 404, 422].includes(response.status) });
}

export async function takePulse() {
  const limit = () => ({ signal: AbortSignal.timeout(SILENCE_MILLISECONDS) });
  const now = await api("pulse", null, limit());
  const offered = about.value && !outage.value ? about.value : await api("about", null, limit());
  const isAnother = (old, fresh) => old && JSON.stringify(old) !== JSON.stringify(fresh);
  if (isAnother(pulse.value?.collection, now.collection) || isAnother(about.value, offered)) return location.reload();
  if (JSON.stringify(now) !== JSON.stringify(pulse.value)) pulse.value = now;
  outage.value = "";
  about.value = offered;
}

export async function followServer() {
  while (true) {
    if (!document.hidden || !about.value) await takePulse().catch((error) => (outage.value ||= error.message));
    // A shop's visitors are many, and nothing that they wait for is running.
    const slowness = about.value?.public && !outage.value ? 10 : 1;
    await new Promise((resolve) => setTimeout(resolve, PULSE_MILLISECONDS * slowness));
  }
}

/** Calls `work` now and after each change of `version`, never twice at once. Returns what stops that. */
export function onEachVersion(work) {
  let [isRunning, isDue, isStopped] = [false, false, false];
  async function run() {
    isDue = true;
    if (isRunning) return;
    isRunning = true;
    while (isDue && !isStopped) {
      isDue = false;
      const start = performance.now();
      await work();
      // Slow work must not take the whole server while it indexes.
      if (isDue) await new Promise((resolve) => setTimeout(resolve, performance.now() - start));
    }
    isRunning = false;
  }
  const stop = effect(() => {
    version.value;
    queueMicrotask(run);
  });
  return () => {
    isStopped = true;
    stop();
  };
}

/** Gives a view `{ data, error, reload }`, and keeps that current. `key` names what is loaded. */
export function useLive(key, load, { follows = true } = {}) {
  const [state, setState] = useState({});
  const latest = useRef(0);
  async function reload() {
    const turn = ++latest.current;
    try {
      const data = await load();
      if (turn === latest.current) setState({ key, data });
    } catch (error) {
      if (turn === latest.current) setState((old) => ({ key, data: old.key === key ? old.data : undefined, error }));
    }
  }
  const hasFailed = state.key === key && Boolean(state.error);
  useEffect(() => {
    if (follows) return onEachVersion(reload);
    reload();
  }, [key]);
  useEffect(() => {
    if (hasFailed && !follows && !outage.value) reload();
  }, [outage.value]);
  return { ...(state.key === key ? state : {}), reload };
}
