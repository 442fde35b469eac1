// The stages from the source to the destination, and the time before cleanup.

import { badge, byId, html, show } from './dom.js';
import { absent, span } from './format.js';

const server = (stage) =>
  html('li', { class: `server card ${stage.level}` },
    html('div', { class: 'heading' }, html('h2', {}, stage.name), badge(stage.level, stage.label)),
    (stage.facts ?? []).map((fact) => html('p', { class: 'quiet' }, fact)));

const worker = (stage) =>
  html('li', { class: `worker ${stage.level}` },
    html('h2', {}, stage.name),
    html('p', { class: 'lag' }, html('strong', {}, span(stage.lag)), stage.lag !== null && ' lag'),
    html('div', { class: 'arrow' }),
    badge(stage.level, stage.label));

export function showFlow({ flow, notes }) {
  show(byId('flow'), flow.map((stage) => (stage.worker ? worker(stage) : server(stage))));
  show(byId('notes'), notes.map((note) => html('p', {}, note)));
}

export function showCleanup({ cleanup, cleanup_near, unlogged }) {
  const title = html('h2', {}, 'Time before cleanup');
  if (!cleanup) {
    const why = unlogged ? 'Every table is polled, so none depends on the source’s log.' : 'Known once the source answers and has a checkpoint.';
    show(byId('cleanup'), title, html('p', { class: 'figure quiet' }, absent), html('p', { class: 'quiet' }, why));
    return;
  }
  if (cleanup.retention_seconds === 0) {
    show(byId('cleanup'), title, html('p', { class: 'figure' }, 'Never'), html('p', { class: 'quiet' }, 'The source removes no change by age.'));
    return;
  }
  const left = Math.max(cleanup.headroom_seconds, 0);
  const kept = cleanup.retention_seconds;
  show(byId('cleanup'), title,
    html('p', { class: 'figure' }, left > 0 ? span(left) : 'None'),
    html('progress', { class: cleanup_near ? 'bad' : 'good', value: left, max: kept, 'aria-label': 'Share of the retention that is left' }),
    html('p', { class: 'quiet' },
      `The source keeps changes for ${span(kept)}${cleanup.retention_assumed ? ' (assumed)' : ''}. The producer must read them in that time.`));
}
