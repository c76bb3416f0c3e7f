// Numbers and times, in words.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const MIB = 2 ** 20;

/**
 * With one decimal while that matters.
 * @param {number} value
 */
export const number = (value) =>
  value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 });

/** @param {number} amount @param {string} one */
export const count = (amount, one, many = `${one}s`) =>
  `${number(amount)} ${amount === 1 ? one : many}`;

/** @param {number} amount */
export function bytes(amount) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const step = Math.min(Math.floor(Math.log2(Math.max(amount, 1)) / 10), units.length - 1);
  return `${number(step ? amount / 1024 ** step : Math.round(amount))} ${units[step]}`;
}

/** @param {number} ms */
export function duration(ms) {
  /** @param {number} large @param {string} name @param {number} small @param {string} smallName */
  function inTwo(large, name, small, smallName) {
    const rest = Math.floor((ms % large) / small);
    return `${Math.floor(ms / large)} ${name}${rest ? ` ${rest} ${smallName}` : ''}`;
  }
  if (ms < SECOND) return ms > 0 ? `${Math.round(ms)} ms` : '0 s';
  if (ms < MINUTE) return `${number(ms / SECOND)} s`;
  if (ms < HOUR) return inTwo(MINUTE, 'min', SECOND, 's');
  return ms < DAY ? inTwo(HOUR, 'h', MINUTE, 'min') : inTwo(DAY, 'd', HOUR, 'h');
}

/** @param {number} time */
export function relative(time) {
  const gap = Math.abs(time - Date.now());
  const isPast = time < Date.now() + 5 * SECOND;
  if (gap < MINUTE) return isPast ? 'just now' : 'in under a minute';
  const amount =
    gap < HOUR ? `${Math.round(gap / MINUTE)} min`
    : gap < 2 * DAY ? `${Math.round(gap / HOUR)} h`
    : count(Math.round(gap / DAY), 'day');
  return isPast ? `${amount} ago` : `in ${amount}`;
}

/** @param {Intl.DateTimeFormatOptions} options */
function timeFormat(options) {
  const format = new Intl.DateTimeFormat(undefined, { hourCycle: 'h23', ...options });
  // A guest can date a file beyond what a Date holds.
  return (/** @type {number} */ time) => (Math.abs(time) <= 8.64e15 ? format.format(time) : '?');
}

export const clock = timeFormat({ timeStyle: 'medium' });
export const dateTime = timeFormat({ dateStyle: 'medium', timeStyle: 'medium' });
export const utcDay = timeFormat({ month: 'short', day: 'numeric', timeZone: 'UTC' });

/**
 * Enough of an id to tell it from its neighbours.
 * @param {string} id
 */
export const shortId = (id) => id.slice(0, id.indexOf('_') + 9);

/**
 * Leaves out most of a digest.
 * @param {string} image
 */
export const shortImage = (image) => image.replace(/(@sha256:\w{12})\w+$/, '$1');

/**
 * Splits at commas and white space.
 * @param {unknown} text
 */
export const words = (text) => `${text}`.split(/[\s,]+/).filter(Boolean);
