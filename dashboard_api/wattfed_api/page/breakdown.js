// This view shows a household's breakdown for one selected month or day, with a chart of the periods around it.
import { ApplianceChart, ApplianceTable } from "./appliances.js";
import {
  amount,
  clock,
  dateOf,
  dayName,
  displayName,
  firstOfMonth,
  monthName,
  number,
  shifted,
  shortMonth,
} from "./format.js";
import { AlwaysOn, Change, Coverage, MadeBy, Solar } from "./insights.js";
import { Card, Field, Figure, Figures, Form, html, Loaded, Notice, useLoad, useState } from "./ui.js";

const RESOLUTIONS = ["month", "day", "hour"];
const MONTHS_SHOWN = 13;
const isWhole = (period) => period.hours_covered >= 0.9 * period.hours_in_period;

/** Returns the latest period that is at least 90% covered, or else the latest with any load. */
const latest = (periods) =>
  periods.findLast(isWhole) ?? periods.findLast((period) => period.hours_covered) ?? periods.at(-1);

export function Breakdown({ source, household, months }) {
  const [view, setView] = useState({ resolution: "month", date: dateOf(latest(months)) });
  const [only, setOnly] = useState(null);
  const month = firstOfMonth(view.date);
  const shared = RESOLUTIONS.slice(0, RESOLUTIONS.indexOf(household.share) + 1);
  const finer = useLoad(async () => {
    const end = shifted(month, "month", 1);
    const get = (resolution, start) => (shared.includes(resolution) ? source.periods(resolution, start, end) : []);
    const [days, hours] = await Promise.all([get("day", shifted(month, "day", -1)), get("hour", month)]);
    return { month, days, hours };
  }, [month]);

  const unit = view.resolution === "month" ? "month" : "day";
  const [first, last] = [dateOf(months[0]), shifted(shifted(dateOf(months.at(-1)), "month", 1), "day", -1)];
  const go = (date) => date >= first && date <= last && setView({ ...view, date });
  const step = (by, label) => {
    const date = shifted(view.date, unit, by);
    return html`<button type="button" aria-label="${label} ${unit}" aria-disabled=${date < first || date > last}
      onClick=${() => go(date)}>${by < 0 ? "‹" : "›"}</button>`;
  };
  const choose = (resolution) => {
    const day = unit === "month" && latest(finer.value?.days.filter((each) => dateOf(each) >= month) ?? []);
    setView({ resolution, date: resolution === "month" ? month : day ? dateOf(day) : view.date });
  };
  const pick = (event) => go(event.target.value);
  const options = monthsBetween(first, last).map((date) => [date, monthName(date)]);
  return html`
    <div class="controls">
      <div class="choices" role="group" aria-label="Resolution">
        ${RESOLUTIONS.map(
          (
            each,
          ) => html`<button type="button" aria-pressed=${each === view.resolution} disabled=${!shared.includes(each)}
            onClick=${() => choose(each)}>By ${each}</button>`,
        )}
      </div>
      <div class="stepper">
        ${step(-1, "Previous")}
        ${
          unit === "month"
            ? html`<${Field} label="Month" options=${options} value=${month} onChange=${pick} />`
            : html`<${Field} label="Day" type="date" min=${first} max=${last} value=${view.date} onChange=${pick} />`
        }
        ${step(1, "Next")}
      </div>
    </div>
    <${Loaded} from=${finer}>
      ${(loaded) => html`<${SelectedPeriod} ...${{ source, household, months, view, unit, go, only, setOnly }} finer=${loaded} />`}
    <//>`;
}

function monthsBetween(first, last) {
  const dates = [];
  for (let date = first; date <= last; date = shifted(date, "month", 1)) dates.push(date);
  return dates;
}

function slotsOf({ resolution, date }, months, { days, hours }) {
  const slot = (periods, label, title) => (each) => ({
    date: each,
    label: label(each),
    title: title(each),
    period: periods.find((period) => dateOf(period) === each),
  });
  if (resolution === "hour") {
    const today = hours.filter((hour) => dateOf(hour) === date);
    return today.map((period) => ({ period, label: clock(period.start), title: `From ${clock(period.start)}` }));
  }
  if (resolution === "day") {
    const all = Array.from({ length: 31 }, (_, by) => shifted(firstOfMonth(date), "day", by));
    return all
      .filter((day) => day.startsWith(date.slice(0, 7)))
      .map(slot(days, (day) => Number(day.slice(8)), dayName));
  }
  const all = monthsBetween(dateOf(months[0]), dateOf(months.at(-1)));
  const from = Math.max(Math.min(all.indexOf(date) - 2, all.length - MONTHS_SHOWN), 0);
  return all.slice(from, from + MONTHS_SHOWN).map(slot(months, shortMonth, monthName));
}

function SelectedPeriod({ source, household, months, view, unit, go, only, setOnly, finer }) {
  const [price, setPrice] = useState(() => localStorage.getItem("price") ?? "");
  const find = (date) => (unit === "month" ? months : finer.days).find((period) => dateOf(period) === date);
  const [period, before] = [find(view.date), find(shifted(view.date, unit, -1))];
  const name = (unit === "month" ? monthName : dayName)(view.date);
  const slots = slotsOf(view, months, finer);
  const known = period?.hours_covered > 0;
  const priced = (event) => (localStorage.setItem("price", event.target.value), setPrice(event.target.value));
  const download = html`<${Form} kind="" label="Download CSV" act=${async () =>
    save(await source.csv(view.resolution), `${household.id} by ${view.resolution}.csv`)} />`;
  return html`
    <div aria-busy=${finer.month !== firstOfMonth(view.date)}>
      <${Figures}>
        <${Figure} label="Used" value=${amount(known ? period.load_kwh : null)} unit="kWh">${name}<//>
        <${Solar} period=${period} />
        <${Change} period=${period} before=${before} unit=${unit} />
        <${AlwaysOn} hours=${finer.hours} month=${finer.month} share=${household.share} />
        <${Figure} label="Cost" value=${number(price > 0 && period ? period.total_kwh * price : null, 2)}>
          <${Field} label="Price of a kWh" type="number" min="0" step="any" placeholder="0.30" value=${price} onInput=${priced} />
        <//>
      <//>
      <${Card} title=${only ? `${displayName(only)}, by ${view.resolution}` : `By ${view.resolution}`} aside=${download}>
        <${ApplianceChart} label="kWh by appliance and ${view.resolution}. The table below has the figures for ${name}."
          slots=${slots} only=${only} marked=${slots.findIndex((slot) => slot.date === view.date)}
          onPick=${(slot) => slot.date && go(slot.date)} />
      <//>
      <${Card} title="Where it went: ${name}">
        ${
          known
            ? html`
              <${Coverage} period=${period} />
              <${ApplianceTable} ...${{ period, before, price, only }} onOnly=${setOnly} change=${unit === "day" ? "Change" : undefined} />
              <p class="quiet">
                These are estimates from the meter's totals. A range is meant to hold the true figure 8 times in 10.
                Choose an appliance to see it alone in the chart. <${MadeBy} made=${period} />
              </p>`
            : html`<${Notice}>No load is known for this ${unit}. Choose another, or add its readings.<//>`
        }
      <//>
    </div>`;
}

function save(text, name) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
