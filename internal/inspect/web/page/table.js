// One table's page.

import { badge, byId, html, show } from './dom.js';
import { absent, count, utc } from './format.js';
import { columns } from './list.js';
import { problemCards } from './problems.js';

const empty = (text) => html('p', { class: 'empty' }, text);
const section = (title, ...content) => html('section', { class: 'card' }, html('h2', {}, title), content);

const grid = (titles, rows) =>
  html('table', {},
    html('thead', {}, html('tr', {}, titles.map((title) => html('th', { scope: 'col' }, title)))),
    html('tbody', {}, rows.map((cells) => html('tr', {}, cells.map((cell) => html('td', {}, cell))))));

const key = (text) => html('code', { class: 'name' }, text);

function treatment(column) {
  if (column.treatment === 'published') return html('span', { class: 'quiet' }, 'published');
  if (column.treatment === 'uncaptured') return badge('warning', 'uncaptured');
  return html('span', { class: 'tag' }, column.treatment, column.redaction && ` (${column.redaction})`);
}

function columnList(details) {
  if (!details.columns) return empty('The columns are not known until the servers answer.');
  return grid(['Name', 'Type', 'In Kafka'], details.columns.map((column) => [
    [html('span', { class: 'name' }, column.name), column.key && [' ', html('span', { class: 'tag' }, 'key')]],
    html('span', { class: 'name' }, column.type ?? absent),
    treatment(column),
  ]));
}

function eventList(table, details) {
  if (details.events_error) return empty(`The events could not be read: ${details.events_error}`);
  if (table.phase === 'unknown') return empty('The events are not known until Kafka answers.');
  if (!details.events) return empty('The topic holds no event.');
  return grid(['Op', 'Key', 'Time (UTC)'], details.events.map((event) => [event.op, key(event.key), utc(event.at)]));
}

function parkedList(table, details) {
  const keys = details.parked_keys ?? [];
  if (!table.parked) return empty(table.phase === 'unknown' ? 'The parked keys are not known until Kafka answers.' : 'No row is known to be parked.');
  return [
    grid(['Key', 'Parked by', 'Reason'], keys.map((parked) => [key(parked.key), parked.by, html('span', { class: 'name' }, parked.reason)])),
    keys.length < table.parked && empty(`These are ${count(keys.length)} of ${count(table.parked)}.`),
  ];
}

// details is null until they have come.
export function showTable(overview, name, details) {
  const table = overview.tables.find((t) => t.name === name);
  const top = [html('a', { href: '#' }, '← All tables'), html('h2', { class: 'title name' }, name)];
  if (!table) {
    show(byId('table'), top, empty(overview.tables_known ? 'The pipeline has no such table.' : 'The table is not known until Kafka or the source answers.'));
    return;
  }
  const fact = (title, value) => html('div', {}, html('dt', {}, title), html('dd', {}, value));
  show(byId('table'), top,
    html('section', { class: 'card', 'aria-label': 'Summary' },
      html('dl', {},
        columns.slice(1).map((column) => fact(column.title, column.cell(table, overview.taken))),
        details && fact('Topic', key(details.topic))),
      (details?.notes ?? []).map((note) => html('p', { class: 'note quiet' }, note))),
    html('section', { class: 'problems', 'aria-label': 'Problems' }, problemCards(overview.problems.filter((problem) => problem.table === name), [])),
    details
      ? html('div', { class: 'halves' },
        html('div', {}, section('Columns', columnList(details)), section('Parked keys', parkedList(table, details))),
        section('Recent events', eventList(table, details)))
      : empty('Reading the table’s events…'));
}
