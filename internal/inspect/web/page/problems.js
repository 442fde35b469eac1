// Problems with their remedies, ready to copy.

import { badge, byId, html, tableLink } from './dom.js';
import { capital, count } from './format.js';

const firstShown = 4;
const step = 50;
let shown = firstShown;

export function showMoreProblems() {
  shown += step;
}

export const command = (text) =>
  html('button', { class: 'command', type: 'button', 'data-copy': text, title: 'Copy', 'aria-label': `Copy ${text}` }, html('code', {}, text));

// A remedy that marks no command, such as one for a DBA, is copied whole.
function remedy(spans) {
  const whole = spans.map((span) => span.text).join('');
  return html('p', { class: 'remedy' },
    html('strong', {}, 'Fix: '),
    spans.map((span) => (span.code ? command(span.text) : span.text)),
    !spans.some((span) => span.code) && [' ', html('button', { type: 'button', 'data-copy': whole }, 'Copy')]);
}

function card(problem, tables) {
  const table = tables.some(({ name }) => name === problem.table) && tableLink(problem.table);
  return html('article', { class: `problem card ${problem.level}` },
    html('div', { class: 'heading' },
      html('h2', {}, badge(problem.level, capital(problem.title))), table,
      problem.code && html('code', { class: 'quiet', title: 'The code in the runbook' }, `[${problem.code}]`)),
    html('p', { class: 'cause' }, problem.cause),
    problem.remedy && remedy(problem.remedy));
}

// A problem links to its table, if that is among tables.
export function problemCards(problems, tables) {
  const hidden = problems.length - shown;
  return [
    problems.slice(0, shown).map((problem) => card(problem, tables)),
    hidden > 0 && html('button', { type: 'button', 'data-action': 'more-problems' }, `Show more problems (${count(hidden)})`),
  ];
}

// The clipboard's own interface exists only on localhost and over TLS.
function copyBySelection(text) {
  const write = (event) => {
    event.clipboardData.setData('text/plain', text);
    event.preventDefault();
  };
  document.addEventListener('copy', write);
  const copied = document.execCommand('copy');
  document.removeEventListener('copy', write);
  return copied;
}

let toastTimer;

export async function copy(text) {
  let copied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    copied = copyBySelection(text);
  }
  byId('toast').textContent = copied ? 'Copied' : 'The browser refused to copy. Select the text instead.';
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId('toast').replaceChildren(), 3000);
}
