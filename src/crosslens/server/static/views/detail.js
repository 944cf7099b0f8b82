// The open item: its picture or video, its words, and the way to its neighbours.
import { hasPicture, hitId, isVideo, nameOf, original, priceOf, thumbnail, versionOf } from "../items.js";
import { closeDialog, navigate, route } from "../state/address.js";
import { searchByItem } from "../state/examples.js";
import { about, api, useLive } from "../state/server.js";
import { html, useEffect, useRef, useState } from "../ui.js";
import { Box, BoxPicker, Framed } from "./box-picker.js";
import { Facts, Reasons } from "./facts.js";
import { Notices } from "./notices.js";
import { Dialog, IconButton, Loaded, Preview, Thumbnail, useKeys } from "./parts.js";
import { MarkButtons, toggleMark } from "./tile.js";

export function Detail({ search, hits, marks }) {
  const id = route.value.item;
  const key = parseInt(id, 10);
  const place = hits.findIndex((hit) => hitId(hit) === id);
  // The item itself is asked for too, since a link may name one that is not among the hits.
  const stored = useLive(key, () => api(`items/${key}`));
  const hit = hits[place];
  const item = hit || stored.data ? { ...hit, ...stored.data } : undefined;

  useEffect(() => {
    if (hit) search.logClick(hit.memberOf ?? hit);
    if (hit && !search.error.peek()) search.need(place + 20);
  }, [id, Boolean(hit)]);

  const close = () => closeDialog("item");
  // An item that is marked wrong leaves the list, and the hit that takes its place is the next.
  const last = useRef({});
  if (hit) last.current = { id, place };
  const gap = last.current.id === id ? last.current.place : NaN;
  const neighbour = (step) => hits[hit ? place + step : gap + Math.min(step, 0)];
  const go = (step) => neighbour(step) && navigate({ item: hitId(neighbour(step)) }, { replace: true });
  const given = marks && (marks.get(key) ?? "");
  const marking =
    item && marks ? { y: () => toggleMark(item, "right", given), n: () => toggleMark(item, "wrong", given) } : {};
  useKeys({ ArrowLeft: () => go(-1), ArrowRight: () => go(1), ...marking });

  return html`
    <${Dialog} class="detail" label=${item ? nameOf(item) : "Item"} onClose=${close}>
      <div class="controls row">
        <${IconButton} icon="close" label="Close" onClick=${close} />
        <${IconButton} icon="previous" label="Previous" aria-disabled=${!neighbour(-1)} onClick=${() => go(-1)} />
        <${IconButton} icon="next" label="Next" aria-disabled=${!neighbour(1)} onClick=${() => go(1)} />
        ${item && marks && html`<${MarkButtons} hit=${item} given=${given} />`}
      </div>
      <${Loaded} from=${{ data: item, error: stored.error }}
        >${() => html`<${Opened} key=${id} item=${item} search=${search} />`}<//
      >
      <${Notices} inDialog />
    <//>
  `;
}

function Opened({ item, search }) {
  const matched = item.segment ?? { picture: 0 };
  const [picture, setPicture] = useState(null);
  const shown = picture === null || picture === matched.picture ? matched : { picture };
  const [isPicking, setPicking] = useState(false);
  const [showsMatch, setShowsMatch] = useState(false);
  const isOwner = !about.value.public;

  const stage = isPicking
    ? html`<${BoxPicker}
        source=${thumbnail(item, "large", shown)}
        onPick=${(box) => searchByItem(item, shown, box)}
        onCancel=${() => setPicking(false)}
      />`
    : html`<${Stage} key=${shown.picture} item=${item} shown=${shown} showsMatch=${showsMatch} />`;
  return html`
    ${stage}
    <section class="about" aria-label="About this item">
      <h2>${nameOf(item)}</h2>
      ${priceOf(item) && html`<p class="price">${priceOf(item)}</p>`}
      ${
        hasPicture(item) &&
        html`<p class="row">
          <button class="primary" onClick=${() => searchByItem(item, shown)}>More like this</button>
          <button onClick=${() => setPicking(true)}>Search a part</button>
          ${isOwner && html`<a class="button" href=${original(item, shown.picture)} download>Download</a>`}
        </p>`
      }
      ${
        shown.box &&
        html`<label class="option">
          <input type="checkbox" checked=${showsMatch} onChange=${() => setShowsMatch(!showsMatch)} />Show the part that
          matched
        </label>`
      }
      <${Pictures} item=${item} shown=${shown.picture} onChoose=${setPicture} />
      <${Versions} item=${item} />
      <${Facts} item=${item} />
      ${isOwner && item.queryId && !search.isBrowsing && html`<${Reasons} search=${search} hit=${item} />`}
    </section>
  `;
}

function Stage({ item, shown, showsMatch }) {
  const [failure, setFailure] = useState("");
  const source = thumbnail(item, "large", shown);
  const plays = isVideo(item) && (shown.seconds !== undefined || !shown.picture) && !about.value.public;
  if (!hasPicture(item) || failure === "picture") {
    return html`<div class="stage">
      <p>${hasPicture(item) ? "This item's file is not available." : "This item has no picture."}</p>
    </div>`;
  }
  if (plays && !failure && !showsMatch) {
    // A browser that knows a file's sound but not its pictures raises no error, and gives it no width.
    const check = ({ target }) => target.videoWidth || setFailure("video");
    return html`
      <div class="stage">
        <video
          src=${`${original(item, shown.picture)}#t=${shown.seconds ?? 0}`}
          poster=${source}
          controls
          playsinline
          preload="metadata"
          onError=${() => setFailure("video")}
          onLoadedMetadata=${check}
        />
      </div>
    `;
  }
  return html`
    <${Framed} source=${source} alt=${nameOf(item)} onError=${() => setFailure("picture")}>
      ${showsMatch && shown.box && html`<${Box} box=${shown.box} role="img" aria-label="The part that matched" />`}
      ${
        failure === "video" &&
        html`<p class="notice">
          This browser cannot play this video. <a href=${original(item, shown.picture)} download>Download it</a>
        </p>`
      }
    <//>
  `;
}

function Pictures({ item, shown, onChoose }) {
  if (item.paths.length < 2) return null;
  const button = (_, picture) => html`
    <button aria-pressed=${picture === shown} onClick=${() => onChoose(picture)}>
      <${Preview} src=${thumbnail(item, "small", { picture })} alt=${`Picture ${picture + 1}`} loading="lazy" />
    </button>
  `;
  return html`<h3>Pictures</h3>
    <div class="strip">${item.paths.map(button)}</div>`;
}

function Versions({ item }) {
  const hasOthers = item.group || item.group_size > 1 || item.memberOf;
  const { data: members = [] } = useLive(item.key, () => (hasOthers ? api(`items/${item.key}/group`) : []), {
    follows: false,
  });
  if (members.length < 2) return null;
  const button = (one) => html`
    <button aria-pressed=${one.key === item.key} onClick=${() => navigate({ item: hitId(one) }, { replace: true })}>
      <${Thumbnail} item=${one} alt="" instead="" loading="lazy" /><small>${versionOf(one, members)}</small>
    </button>
  `;
  return html`<h3>Versions</h3>
    <div class="strip">${members.map(button)}</div>`;
}
