// Talking to the server, and building elements. Users' text only ever becomes text nodes and attribute values.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) made.style.setProperty(name, value);
    else if (value !== false && value != null) made.setAttribute(name, value);
  }
  made.append(...children.flat().filter(Boolean));
  return made;
}

export async function api(path, body, { method = body ? "POST" : "GET", signal } = {}) {
  let response;
  try {
    const headers = { "content-type": "application/json" };
    response = await fetch(`api/${path}`, { method, signal, headers, body: body && JSON.stringify(body) });
  } catch (error) {
    throw signal?.aborted ? error : new Error("The server is not answering. Check that crosslens serve is running.");
  }
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  const detail = answer?.detail;
  throw new Error(Array.isArray(detail) ? `${detail[0].loc.at(-1)}: ${detail[0].msg}` : (detail ?? response.statusText));
}

export const about = await api("about");

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const thumbnail = (item, size = "small") => `api/items/${item.key}/thumbnail?size=${size}&seconds=${item.segment?.seconds ?? 0}`;

let toastTimer;
export function toast(message) {
  $("#toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").textContent = ""), 5000);
}

// Wraps an event handler, so that a failure is shown.
export const reporting = (handler) => (event) => {
  event.preventDefault();
  handler(event).catch((error) => toast(error.message));
};

// The address is the page's state.
export const address = () => new URLSearchParams(location.search);

export function go(parameters, { replace = false } = {}) {
  const query = String(parameters);
  history[replace ? "replaceState" : "pushState"](null, "", query ? `?${query}` : "./");
  dispatchEvent(new Event("navigated"));
}

export function changeAddress(changes, options) {
  const parameters = address();
  for (const [name, values] of Object.entries({ view: null, ...changes })) {
    parameters.delete(name);
    for (const value of [values].flat().filter(Boolean)) parameters.append(name, value);
  }
  go(parameters, options);
}
