// The charts of rate and lag.

import { byId, html, show, svg } from './dom.js';
import { absent, clock, rough, span } from './format.js';

const height = 124;
const margin = { top: 8, right: 6, bottom: 20, left: 46 };
const shortestWindow = 60_000;

// Each top has a half that is a round number too.
const roundTop = (most) => [1, 2, 4, 6, 10].map((step) => step * 10 ** Math.floor(Math.log10(most))).find((top) => top >= most);
const lagTops = [1, 2, 4, 10, 20, 30, 60, 120, 240, 600, 1200, 1800, 3600, 7200, 14400, 43200, 86400];

const charts = [
  {
    id: 'rate', title: 'Events a second', format: rough, top: roundTop,
    lines: [{ field: 'rate', label: 'published', style: 'first' }],
  },
  {
    id: 'lag', title: 'Lag', format: span, top: (most) => lagTops.find((top) => top >= most) ?? 86400 * roundTop(most / 86400),
    lines: [{ field: 'publish_lag', label: 'publish', style: 'first' }, { field: 'apply_lag', label: 'apply', style: 'second' }],
  },
];

// Leaves a hole where nothing was measured. A lone point is a dot.
function path(samples, field, x, y) {
  return samples.map((sample, i) => {
    if (sample[field] === null) return '';
    const point = `${x(sample.at).toFixed(1)},${y(sample[field]).toFixed(1)}`;
    return i > 0 && samples[i - 1][field] !== null ? `L${point}` : `M${point}h0`;
  }).join('');
}

function plot(chart, samples, width) {
  const peak = Math.max(0, ...samples.flatMap((sample) => chart.lines.map((line) => sample[line.field] ?? 0)));
  const top = chart.top(Math.max(peak, 1));
  const last = samples.at(-1).at;
  const first = Math.min(samples[0].at, last - shortestWindow);
  const x = (at) => margin.left + ((at - first) / (last - first)) * (width - margin.left - margin.right);
  const y = (value) => margin.top + (1 - value / top) * (height - margin.top - margin.bottom);
  const label = `${chart.title} since ${clock(samples[0].at)}; the peak is ${chart.format(peak)}`;
  return svg('svg', { viewBox: `0 0 ${width} ${height}`, role: 'img', 'aria-label': label },
    [0, top / 2, top].map((value) => [
      svg('line', { x1: x(first), x2: x(last), y1: y(value), y2: y(value) }),
      svg('text', { x: margin.left - 6, y: y(value) + 4, 'text-anchor': 'end' }, chart.format(value)),
    ]),
    svg('text', { x: x(first), y: height - 3 }, clock(first)),
    svg('text', { x: x(last), y: height - 3, 'text-anchor': 'end' }, clock(last)),
    chart.lines.map((line) => svg('path', { class: line.style, d: path(samples, line.field, x, y) })));
}

export function showCharts({ samples }) {
  for (const chart of charts) {
    const card = byId(chart.id);
    const padding = 2 * parseFloat(getComputedStyle(card).paddingLeft);
    const legend = chart.lines.map((line) => {
      const now = samples.at(-1)[line.field];
      return html('span', { class: `legend ${line.style}` }, `${line.label} `, html('strong', {}, now === null ? absent : chart.format(now)));
    });
    show(card, html('div', { class: 'heading' }, html('h2', {}, chart.title), legend), plot(chart, samples, card.clientWidth - padding));
  }
}
