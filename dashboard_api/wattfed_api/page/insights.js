// These components describe a breakdown: its coverage, its solar generation, its change, the always-on load, and the model that made it.
import { appliancesIn, kwhPerDay } from "./appliances.js";
import { OTHER } from "./colours.js";
import { amount, dateOf, displayName, monthName, number, percent } from "./format.js";
import { Figure, html, Notice } from "./ui.js";

export function Coverage({ period }) {
  const { hours_covered, hours_in_period, total_kwh, load_kwh } = period;
  const partial =
    hours_covered < hours_in_period &&
    `The figures cover ${number(hours_covered)} of its ${number(hours_in_period)} hours. `;
  const solar =
    Math.abs(total_kwh - load_kwh) > 0.01 &&
    `The meter imported ${amount(total_kwh)} kWh, which the cost above is for. With solar panels that is not what the home used.`;
  return (partial || solar) && html`<${Notice}>${partial}${solar}<//>`;
}

export function Solar({ period }) {
  if (!period?.generation_kwh) return null;
  const { generation_kwh, export_kwh, generation_estimated } = period;
  return html`
    <${Figure} label="Solar generation" value=${amount(generation_kwh)} unit="kWh">
      ${generation_estimated && "Estimated from the meter. "}${export_kwh != null && `${amount(export_kwh)} kWh were exported.`}
    <//>`;
}

export function Change({ period, before, unit }) {
  const [now, then] = [kwhPerDay(period), kwhPerDay(before)];
  const label = `Since the ${unit} before`;
  if (now == null || !then) return html`<${Figure} label=${label} value=${number(null)}>Nothing to compare with.<//>`;
  const moved = (name) => kwhPerDay(period, name) - kwhPerDay(before, name);
  // Skip appliances that only one period's model knows: their energy only moved in or out of `other`.
  const names = appliancesIn([period, before]).filter(
    (name) => name !== OTHER && name in period.appliances && name in before.appliances,
  );
  const [most] = names.sort((a, b) => Math.abs(moved(b)) - Math.abs(moved(a)));
  return html`
    <${Figure} label=${label} value="${now >= then ? "▲" : "▼"} ${percent(Math.abs(now / then - 1))}">
      ${number(then, 1)} to ${number(now, 1)} kWh a day.
      ${most && ` Most changed: ${displayName(most)}, ${moved(most) > 0 ? "up" : "down"} ${number(Math.abs(moved(most)), 1)}.`}
    <//>`;
}

/** Shows the always-on load: the median of each day's lowest hour, which ignores one power cut or one busy night. */
export function AlwaysOn({ hours, month, share }) {
  const quietest = new Map();
  for (const hour of hours.filter((each) => each.load_kwh != null)) {
    quietest.set(dateOf(hour), Math.min(quietest.get(dateOf(hour)) ?? Infinity, hour.load_kwh));
  }
  const kw = [...quietest.values()].sort((a, b) => a - b)[Math.floor(quietest.size / 2)];
  const reason = share === "hour" ? "No hours are known." : "It needs sharing by the hour.";
  return html`
    <${Figure} label="Always on" value=${number(kw == null ? null : 1000 * kw)} unit=${kw == null ? "" : "W"}>
      ${kw == null ? reason : `${number(24 * kw, 1)} kWh a day, from the quietest hours of ${monthName(month)}.`}
    <//>`;
}

export function MadeBy({ made: { run, model } }) {
  if (run === "starter") return "Made by the starter model that comes with wattfed.";
  const which = model === "household" ? "this household's own model" : "the shared model";
  return `Made by ${which}, from ${run === "local" ? "a run on this computer" : `run ${run}`}.`;
}
