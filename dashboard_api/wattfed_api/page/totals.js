// This view shows the sum over all households, by appliance and month.
import { all } from "./api.js";
import { ApplianceChart, ApplianceTable, kwhPerDay } from "./appliances.js";
import { amount, counted, monthName, number, shortMonth } from "./format.js";
import { Solar } from "./insights.js";
import { Card, Field, Figure, Figures, html, Loaded, Notice, Title, useLoad, useState } from "./ui.js";

export function Totals() {
  const totals = useLoad(() => all("totals"), []);
  const empty = html`<${Notice}>No household has shared a breakdown yet. Totals come once a <a href="#runs">run</a> has
    finished, from the agents that were started with <code>--share</code>.<//>`;
  return html`
    <${Title} text="Totals" />
    <${Loaded} from=${totals}>${(found) => (found.length ? html`<${Months} totals=${found} />` : empty)}<//>`;
}

function Months({ totals }) {
  // Start at the latest month for which most households' readings have arrived.
  const fullest = Math.max(...totals.map((total) => total.hours_covered));
  const [index, setIndex] = useState(totals.findLastIndex((total) => total.hours_covered >= 0.7 * fullest));
  const [only, setOnly] = useState(null);
  const slots = totals.map((period, at) => ({
    at,
    period,
    label: shortMonth(`${period.month}-01`),
    title: monthName(`${period.month}-01`),
  }));
  const counts = totals.map((total) => total.households);
  const { period, title } = slots[index];
  return html`
    <div class="controls">
      <${Field} label="Month" options=${slots.map((slot) => [slot.at, slot.title])} value=${index} onChange=${(event) => setIndex(+event.target.value)} />
    </div>
    <${Figures}>
      <${Figure} label="Used" value=${amount(period.load_kwh)} unit="kWh">${title}<//>
      <${Solar} period=${period} />
      <${Figure} label="Households" value=${number(period.households)}>Those that share, with ${counted(period.hours_covered, "hour")} covered.<//>
      <${Figure} label="A household's day" value=${number(kwhPerDay(period), 1)} unit="kWh">The mean over those hours.<//>
    <//>
    <${Card} title="All households, by month">
      <${ApplianceChart} label="kWh by appliance and month" slots=${slots} only=${only} marked=${index} onPick=${(slot) => setIndex(slot.at)} />
      <p class="quiet">Each month sums the households that have readings in it: from ${number(Math.min(...counts))} to ${number(Math.max(...counts))}.</p>
    <//>
    <${Card} title="Where it went: ${title}">
      <${ApplianceTable} period=${period} before=${totals[index - 1]} only=${only} onOnly=${setOnly} change="Change a household-day" />
    <//>`;
}
