// Asks for the latest survey, and shows the page that the address names.

import { showCharts } from './charts.js';
import { badge, byId, show } from './dom.js';
import { showCleanup, showFlow } from './flow.js';
import { ago } from './format.js';
import { showList, sortBy, turnTo } from './list.js';
import { copy, problemCards, showMoreProblems } from './problems.js';
import { showTable } from './table.js';

const pollInterval = 1000;
const overviewTimeout = 10_000;
const tableTimeout = 30_000;

let overview = null;
// When the survey ended, by this browser's clock.
let surveyed = 0;
// Why the last request failed, or empty.
let failure = '';
// The open table's details, with the survey that they were asked for.
let details = null;
let askingFor = null;

const openTable = () => new URLSearchParams(location.hash.slice(1)).get('table');

// The origin leaves out a password in the page's address, with which fetch would fail.
async function get(path, query, timeout) {
  const url = new URL(`${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(timeout) });
  if (!response.ok) throw new Error(`the request got status ${response.status}`);
  return response;
}

function whyStale(age) {
  if (failure) return `lsnflow ui does not answer: ${failure}.`;
  return overview && age > overview.stale_after ? 'The latest look at the servers has not ended, so one of them is slow or silent.' : '';
}

// Stale data keeps no verdict, since it could be a false comfort.
function showFreshness() {
  const age = (Date.now() - surveyed) / 1000;
  const stale = whyStale(age);
  document.body.classList.toggle('stale', Boolean(stale));
  byId('stale').hidden = !stale;
  byId('waiting').hidden = Boolean(overview || stale);
  show(byId('stale'), stale, stale && overview && ' What you see is stale.');
  if (!overview) return;
  const verdict = stale ? { level: 'warning', label: 'Stale' } : overview.verdict;
  show(byId('verdict'), badge(verdict.level, verdict.label));
  show(byId('freshness'), `Updated ${ago(age)}`);
  document.title = [openTable(), verdict.label, overview.pipeline].filter(Boolean).join(' · ');
}

function render() {
  showFreshness();
  if (!overview) return;
  const name = openTable();
  show(byId('pipeline'), `Pipeline ${overview.pipeline}`);
  show(byId('version'), `lsnflow ${overview.version}`);
  byId('overview').hidden = name !== null;
  byId('table').hidden = name === null;
  if (name !== null) {
    showTable(overview, name, details?.name === name ? details : null);
    return;
  }
  showFlow(overview);
  show(byId('problems'), problemCards(overview.problems, overview.tables));
  showCharts(overview);
  showCleanup(overview);
  showList(overview);
}

async function refreshDetails() {
  const name = openTable();
  const taken = overview?.taken;
  const current = details?.name === name && details.taken === taken;
  if (current || askingFor === name || !overview?.tables.some((table) => table.name === name)) return;
  askingFor = name;
  try {
    const found = await (await get('api/table', { name }, tableTimeout)).json();
    if (name === openTable()) details = { ...found, name, taken };
    render();
  } catch {
    // The next poll asks again, and reports a server that has gone.
  } finally {
    if (askingFor === name) askingFor = null;
  }
}

async function refresh() {
  let changed = false;
  try {
    const response = await get('api/overview', { have: overview?.taken ?? '' }, overviewTimeout);
    changed = response.status === 200;
    if (changed) overview = await response.json();
    surveyed = Date.now() - 1000 * response.headers.get('Age');
    failure = '';
  } catch (error) {
    failure = error.name === 'Error' ? error.message : 'it has stopped, or the network is down';
  }
  if (changed) render();
  else showFreshness();
  refreshDetails();
}

async function poll() {
  try {
    await refresh();
  } finally {
    setTimeout(poll, pollInterval);
  }
}

// The focus follows the reader into a table's page, and back to its link.
function navigate({ oldURL }) {
  render();
  refreshDetails();
  if (openTable() !== null) {
    byId('table').focus({ preventScroll: true });
    scrollTo(0, 0);
  } else {
    [...byId('tables').querySelectorAll('a')].find((link) => link.href === oldURL)?.focus();
  }
}

function press(event) {
  const button = event.target.closest('button');
  if (!button) return;
  const { copy: text, sort, page, action } = button.dataset;
  if (text) copy(text);
  if (sort) sortBy(sort);
  if (page) turnTo(Number(page));
  if (action === 'more-problems') showMoreProblems();
  render();
}

function search() {
  turnTo(0);
  showList(overview);
}

function shortcut(event) {
  if (event.key === '/' && event.target !== byId('search') && openTable() === null) {
    event.preventDefault();
    byId('search').focus();
  } else if (event.key === 'Escape' && openTable() !== null) {
    location.hash = '';
  }
}

addEventListener('hashchange', navigate);
addEventListener('resize', render);
addEventListener('click', press);
addEventListener('keydown', shortcut);
byId('search').addEventListener('input', search);
poll();
