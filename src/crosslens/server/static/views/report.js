// What people searched for, and how two models fare with them live.
import { counted, date, number } from "../format.js";
import { NO_SEARCH, refined } from "../state/address.js";
import { reporting, tell } from "../state/messages.js";
import { api, useLive } from "../state/server.js";
import { html, useEffect } from "../ui.js";
import { Link } from "./parts.js";
import { ModelChoices, titleOf } from "./verdict.js";

const RENEWED_MILLISECONDS = 15_000; // visitors' searches change no revision

export function Report({ models, active, onChange }) {
  const { data: report, reload } = useLive("report", () => api("report"));
  useEffect(() => {
    const timer = setInterval(reload, RENEWED_MILLISECONDS);
    return () => clearInterval(timer);
  }, []);
  if (!report) return null;
  const share = (count) => `${Math.round((100 * count) / report.searches)}%`;
  return html`
    ${
      report.searches > 0 &&
      html`<section aria-label="What people searched for">
        <h2>What people searched for</h2>
        <p>
          ${counted(report.searches, "search", "searches")} in ${report.days} days. ${share(report.clicked)} led to a
          click, and ${share(report.unmatched)} had no match.
        </p>
        <div class="columns">
          <${Queries} title="Most often" lines=${report.top} />
          <${Queries} title="With no match" lines=${report.no_match} count=${(line) => line.unmatched} />
          <${Queries} title="Never clicked" lines=${report.no_click} />
        </div>
      </section>`
    }
    ${(models.length > 1 || report.comparison) && html`<${Comparison} standing=${report.comparison} models=${models} active=${active} reload=${() => Promise.all([reload(), onChange()])} />`}
  `;
}

function Queries({ title, lines, count = (line) => line.searches }) {
  const row = (line) =>
    html`<li>
      <${Link} to=${refined({ ...NO_SEARCH, q: line.query })}>${line.query}<//
      ><span class="count">${number(count(line))}</span>
    </li>`;
  return html`<div class="card">
    <h3>${title}</h3>
    ${
      lines.length
        ? html`<ul class="queries">
            ${lines.map(row)}
          </ul>`
        : html`<p class="soft">None</p>`
    }
  </div>`;
}

function Comparison({ standing, models, active, reload }) {
  const send = reporting(async (method, pair) => {
    await api("comparison", pair, { method });
    await reload();
    tell(pair ? "Searches now mix the results of both models." : "The comparison has ended.");
  });
  function start(event) {
    event.preventDefault();
    send("PUT", Object.fromEntries(new FormData(event.target)));
  }
  return html`
    <section aria-label="Live comparison">
      <h2>Live comparison</h2>
      <p>Searches mix two models' results, and a search is won by the model whose results are opened or bought.</p>
      ${standing && html`<${Standing} ...${standing} />`}
      ${
        standing?.running
          ? html`<button onClick=${() => send("DELETE")}>End the comparison</button>`
          : models.length > 1 &&
            html`<form class="row" onSubmit=${start}>
              <${ModelChoices} models=${models} active=${active} /><button>Start comparing</button>
            </form>`
      }
    </section>
  `;
}

function Standing({ models, started, running, searches, wins, winner }) {
  const line = (name, side) =>
    html`<span>${titleOf(name, { capital: true })}</span
      ><meter value=${wins[side]} max=${wins[0] + wins[1] || 1} aria-label=${titleOf(name)} /><b
        >${counted(wins[side], "win")}</b
      >`;
  return html`
    <div class="card">
      <p>
        <b>${winner ? `People prefer ${titleOf(winner)}.` : `There is no clear winner${running ? " yet" : ""}.`}</b>
      </p>
      <div class="scores">${models.map(line)}</div>
      <p class="soft">
        ${running ? "Running" : "Ended"}; ${counted(searches, "search", "searches")} since ${date(started)}.
      </p>
    </div>
  `;
}
