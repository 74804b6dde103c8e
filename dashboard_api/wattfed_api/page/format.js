// Numbers and times as text. A household's times stay on its own clock, wherever the browser is.
export const NOTHING = "–";

export const number = (value, digits = 0) =>
  value == null
    ? NOTHING
    : value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });

/** As many decimals as suit amounts of this size. */
export const digitsFor = (size) => (size >= 100 ? 0 : size >= 10 ? 1 : 2);
export const amount = (value) => number(value, digitsFor(Math.abs(value)));
export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${number(100 * share)}%`);
export const words = (name) => name.replaceAll("_", " ");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);

export function bytes(count) {
  const step = Math.min(Math.floor(Math.log10(Math.max(count, 1)) / 3), 4);
  return `${number(count / 1000 ** step, step ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][step]}`;
}

const midnight = (date) => new Date(`${date.slice(0, 10)}T00:00Z`);
const named = (options) => (date) => midnight(date).toLocaleDateString("en-GB", { timeZone: "UTC", ...options });
export const monthName = named({ month: "long", year: "numeric" });
/** Two lines, for an axis. */
export const shortMonth = (date) => [named({ month: "short" })(date), date.slice(0, 4)];
export const dayName = named({ weekday: "short", day: "numeric", month: "long", year: "numeric" });
export const clock = (time) => time.slice(11, 16);

export const dateOf = (period) => period.start.slice(0, 10);
export const firstOfMonth = (date) => `${date.slice(0, 7)}-01`;

/** The date `by` days on, or the first of the month `by` months on. */
export function shifted(date, unit, by) {
  const moved = midnight(date);
  if (unit === "month") moved.setUTCMonth(moved.getUTCMonth() + by, 1);
  else moved.setUTCDate(moved.getUTCDate() + by);
  return moved.toISOString().slice(0, 10);
}

/** An event of the deployment's, on the browser's clock. */
export const when = (time) =>
  time ? new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" }) : "never";
