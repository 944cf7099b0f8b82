// A results page with completions, a facet, sorting, paging and events. A shop's text only ever becomes text nodes.

const $ = (selector, within = document) => within.querySelector(selector);
const server = $("meta[name=crosslens]").content;
const { q, category, sort } = $("form").elements;
let latest;

async function api(route, body) {
  // With keepalive, an event is sent even if the click leaves the page.
  const posting = { method: "POST", headers: { "content-type": "application/json" }, keepalive: true };
  const response = await fetch(`${server}api/${route}`, body && { ...posting, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`The search answered ${response.status}.`);
  return response.status === 204 ? null : response.json();
}

async function search(earlier) {
  const request = (latest = earlier?.request ?? {
    q: q.value,
    where: category.value ? [`category=${category.value}`] : [],
    sort: sort.value || null,
    facet: "category",
    k: 24,
  });
  $("#more").hidden = true;
  try {
    const answer = await api("search", { ...request, cursor: earlier?.next, query_id: earlier?.query_id });
    if (request === latest) show({ ...answer, request }, Boolean(earlier));
  } catch {
    $("[role=status]").textContent = "The search is not available. Please try again.";
  }
}

function show(answer, isMore) {
  const cards = answer.hits.map((hit) => card(hit, answer.query_id));
  $("ul")[isMore ? "append" : "replaceChildren"](...cards);
  const found = `${answer.total || "Nothing"} found${answer.corrected ? ` for “${answer.corrected}”` : ""}`;
  $("[role=status]").textContent = answer.hits.some((hit) => hit.weak) ? `${found}. Similar things are shown too.` : found;
  const chosen = category.value;
  const options = answer.facets.category.map(({ value, count }) => new Option(`${value} (${count})`, value));
  if (chosen && !options.some(({ value }) => value === chosen)) options.push(new Option(`${chosen} (0)`, chosen));
  category.replaceChildren(new Option("All categories", ""), ...options);
  category.value = chosen;
  Object.assign($("#more"), { hidden: !answer.next, onclick: () => search(answer) });
}

function card(hit, queryId) {
  const report = (action) => () =>
    api("events", { action_name: action, query_id: queryId, event_attributes: { object: { object_id: hit.id } } });
  const card = $("template").content.cloneNode(true);
  if (hit.width) $("img", card).src = `${server}api/items/${hit.key}/thumbnail`;
  $("span", card).textContent = hit.captions[0] ?? hit.id;
  $("b", card).textContent = hit.display.price ?? "";
  // Link to your product's page here. Keep the query id with the cart's line, and report `purchase` at the checkout.
  Object.assign($("a", card), { href: `#${encodeURIComponent(hit.id)}`, onclick: report("click") });
  $("button", card).onclick = report("add_to_cart");
  return card;
}

q.addEventListener("input", async () => {
  const text = q.value;
  const { completions } = await api(`complete?${new URLSearchParams({ q: text })}`);
  if (text === q.value) $("datalist").replaceChildren(...completions.map((one) => new Option(one.text)));
});
$("form").addEventListener("submit", (event) => (event.preventDefault(), search()));
for (const select of [category, sort]) select.addEventListener("change", () => search());
search();
