// The list of tables. It draws one page of them, however many there are.

import { badge, byId, html, show, tableLink } from './dom.js';
import { absent, ago, count, span } from './format.js';
import { command } from './problems.js';

const pageSize = 50;

// A load's total is an estimate, so it is never shown as done.
const loaded = ({ load }) => load && Math.min(load.rows / Math.max(load.estimated_rows, 1), 0.99);

function phase(table) {
  const { load } = table;
  return [
    badge(table.level, table.phase),
    load && html('div', { class: 'load' },
      html('progress', { class: 'busy', value: loaded(table), 'aria-label': 'Load progress' }),
      html('span', { class: 'quiet' },
        `${count(load.rows)} of ~${count(load.estimated_rows)} rows`, load.left_seconds > 0 && `, ${span(load.left_seconds)} left`)),
  ];
}

// A column sorts by value, and a number from the largest down at first.
export const columns = [
  { title: 'Table', value: (t) => t.name, cell: (t) => tableLink(t.name) },
  { title: 'Method', value: (t) => t.method, cell: (t) => t.method },
  { title: 'Mode', value: (t) => t.mode, cell: (t) => t.mode },
  { title: 'Phase', value: (t) => `${t.phase} ${Math.floor(100 * (loaded(t) ?? 0))}`, cell: phase },
  { title: 'Publish lag', number: true, value: (t) => t.publish_lag ?? -1, cell: (t) => span(t.publish_lag) },
  { title: 'Apply lag', number: true, value: (t) => t.apply_lag ?? -1, cell: (t) => span(t.apply_lag) },
  { title: 'Parked', number: true, value: (t) => t.parked ?? 0, cell: (t) => (t.parked ? badge('warning', count(t.parked)) : 0) },
  {
    title: 'Last change', number: true, value: (t) => t.last_change ?? 0,
    cell: (t, now) => (t.last_change ? ago((now - t.last_change) / 1000) : absent),
  },
];

const collator = new Intl.Collator('en', { numeric: true });
let sorted = { by: columns[0], descending: false };
let page = 0;

export function sortBy(title) {
  const by = columns.find((column) => column.title === title);
  sorted = { by, descending: by === sorted.by ? !sorted.descending : Boolean(by.number) };
  page = 0;
}

export function turnTo(number) {
  page = number;
}

function choose(tables) {
  const words = byId('search').value.toLowerCase().split(/\s+/);
  const { by, descending } = sorted;
  const compare = by.number ? (a, b) => a - b : collator.compare;
  return tables
    .filter((t) => {
      const text = `${t.name} ${t.method} ${t.mode} ${t.phase}`.toLowerCase();
      return words.every((word) => text.includes(word));
    })
    .sort((a, b) => compare(by.value(a), by.value(b)) * (descending ? -1 : 1));
}

function header(column) {
  const order = column === sorted.by && (sorted.descending ? 'descending' : 'ascending');
  return html('th', { scope: 'col', class: column.number && 'number', 'aria-sort': order },
    html('button', { type: 'button', 'data-sort': column.title }, column.title));
}

const row = (table, now) =>
  html('tr', {}, columns.map((column) =>
    html('td', { class: column.number && 'number', 'data-label': column.title }, column.cell(table, now))));

// A button that is disabled would lose the focus.
function pager(pages) {
  const turn = (label, to) => html('button', { type: 'button', 'data-page': to, 'aria-disabled': String(to < 0 || to >= pages) }, label);
  return html('nav', { class: 'pager', 'aria-label': 'Pages of tables' },
    turn('Previous', page - 1), html('span', { class: 'quiet' }, `Page ${page + 1} of ${pages}`), turn('Next', page + 1));
}

function whyEmpty({ tables, tables_known }) {
  if (tables.length > 0) return 'No table matches the search.';
  if (!tables_known) return 'The tables are not known until Kafka or the source answers.';
  return ['No table is captured yet. Choose some with ', command('lsnflow enable SCHEMA.TABLE'), ' and start the producer.'];
}

export function showList(overview) {
  const total = overview.tables.length;
  const chosen = choose(overview.tables);
  const pages = Math.ceil(chosen.length / pageSize);
  page = Math.max(Math.min(page, pages - 1), 0);
  byId('search').hidden = total === 0;
  show(byId('count'), total > 0 && (chosen.length === total ? count(total) : `${count(chosen.length)} of ${count(total)}`));
  if (chosen.length === 0) {
    show(byId('tables'), html('p', { class: 'empty' }, whyEmpty(overview)));
    return;
  }
  show(byId('tables'),
    html('table', { class: 'list' },
      html('thead', {}, html('tr', {}, columns.map(header))),
      html('tbody', {}, chosen.slice(page * pageSize, (page + 1) * pageSize).map((table) => row(table, overview.taken)))),
    pages > 1 && pager(pages));
}
