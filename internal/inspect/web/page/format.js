// Writes numbers and times for people.

export const absent = '–';

const units = [[86400, 'd', 3600, 'h'], [3600, 'h', 60, 'm'], [60, 'm', 1, 's']];

// Gives the two largest units, as the command line does.
export function span(seconds) {
  if (seconds === null || seconds === undefined) return absent;
  if (seconds > 0 && seconds < 1) return `${Math.round(seconds * 1000)}ms`;
  for (const [large, largeUnit, small, smallUnit] of units) {
    if (Math.round(seconds) < large) continue;
    const rounded = Math.round(seconds / small) * small;
    const rest = (rounded % large) / small;
    return `${Math.floor(rounded / large)}${largeUnit}${rest ? rest + smallUnit : ''}`;
  }
  return `${Math.round(seconds)}s`;
}

export const ago = (seconds) => (seconds < 1 ? 'just now' : `${span(seconds)} ago`);

const plain = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const tenths = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });

export const count = (number) => plain.format(number);
export const rough = (number) => (number < 100 ? tenths : short).format(number);

export const clock = (at) => new Date(at).toTimeString().slice(0, 8);
export const utc = (at) => new Date(at).toISOString().replace('T', ' ').replace('Z', '');

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
