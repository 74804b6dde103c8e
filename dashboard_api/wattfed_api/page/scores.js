// These components show a run's scores by round, by agent and by appliance.
import { axis, NO_GRID, Plot, themeColour } from "./charts.js";
import { HUES, Swatch } from "./colours.js";
import { displayName, number, percent } from "./format.js";
import { html, Notice, Table } from "./ui.js";

export const SCORES = {
  disaggregate: { key: "eacc", name: "Eacc", better: "higher" },
  forecast: { key: "relative_rmse", name: "RMSE over the 28-day mean's", better: "lower" },
};
const FORECASTS = {
  household: "Household models",
  shared: "Shared model",
  mean_28_days: "28-day mean",
  yesterday: "Yesterday",
};
const SHAPES = ["circle", "rect", "triangle", "rectRot", "star", "crossRot", "cross"];

/** Plots `lines`, each `{ label, points, bold }`. Lines differ in marker shape as well as in colour. */
export function ScorePlot({ lines, score, along }) {
  if (!lines.some((line) => line.points.some((point) => point.y != null))) {
    return html`<${Notice}>No scores yet. They come with the first round, if the homes have enough weeks to hold one out.<//>`;
  }
  const config = () => ({
    type: "line",
    data: {
      datasets: lines.map(({ label, points, bold }, at) => {
        const colour = bold ? themeColour("text") : HUES[at % HUES.length];
        const look = {
          borderColor: colour,
          backgroundColor: colour,
          borderWidth: bold ? 2.5 : 1.25,
          pointStyle: SHAPES[at % SHAPES.length],
        };
        return { label, data: points, pointRadius: points.length > 100 ? 0 : 2.5, order: bold ? 0 : 1, ...look };
      }),
    },
    options: {
      interaction: { mode: "nearest", axis: "x" },
      scales: {
        x: axis(along, { type: "linear", beginAtZero: true, ticks: { precision: 0 }, ...NO_GRID }),
        y: axis(score.name),
      },
      plugins: { legend: { labels: { usePointStyle: true, boxHeight: 7 } } },
    },
  });
  return html`<${Plot} label="${score.name} by ${along}; ${score.better} is better" config=${config} />`;
}

/** Returns a line for the mean score, and one for each agent if there are few enough to tell apart. */
export function linesOf(rounds, key) {
  const agents = [...new Set(rounds.flatMap((round) => Object.keys(round.agents)))].sort();
  const line = (label, scores) => ({
    label,
    points: rounds.map((round) => ({ x: round.number, y: scores(round)?.[key] ?? null })),
  });
  const each =
    agents.length <= HUES.length ? agents.map((agent) => line(agent, (round) => round.agents[agent]?.scores)) : [];
  return [...each, { ...line("all agents", (round) => round.scores), bold: true }];
}

export function ByAgent({ rounds, metrics, score }) {
  const last = rounds.at(-1)?.agents ?? {};
  const final = metrics?.agents ?? {};
  const ended = Object.keys(final).length > 0;
  const columns = [
    ["Agent", (agent) => html`${agent}${last[agent].problem && html`<p class="problem">⚠ ${last[agent].problem}</p>`}`],
    ["Days trained on", (agent) => number(last[agent].samples || null), "number wide"],
    ["Last round", (agent) => number(last[agent].scores[score.key], 3), "number"],
    ended && ["Shared model", (agent) => number(final[agent]?.scores[`shared_${score.key}`], 3), "number"],
    ended && ["Household models", (agent) => number(final[agent]?.scores[score.key], 3), "number"],
  ];
  const isHidden = Object.values(last).some(({ samples, problem }) => !samples && !problem);
  return html`
    ${isHidden && html`<p class="quiet">An agent without figures sent them under masks. They count in the run's scores.</p>`}
    <${Table} label="Scores by agent" columns=${columns} rows=${Object.keys(last)} />`;
}

export const appliance = (name) => html`<span class="part"><${Swatch} name=${name} />${displayName(name)}</span>`;

/** Shows the errors in kWh, by appliance or by kind of forecast. */
export function Errors({ run, metrics }) {
  if (!metrics?.households) {
    const why =
      run.state === "finished"
        ? "No household with held-out weeks shares by the hour."
        : "They come when a run has finished.";
    return html`<${Notice}>There are no errors in kWh to show. ${why}<//>`;
  }
  if (run.task === "forecast") {
    const of = (kind) => metrics.forecasts[kind];
    const columns = [
      ["Forecast", (kind) => FORECASTS[kind]],
      ["RMSE kWh", (kind) => number(of(kind).rmse_kwh, 3), "number"],
      ["MAE kWh", (kind) => number(of(kind).mae_kwh, 3), "number"],
      ["Inside the band", (kind) => of(kind).coverage != null && percent(of(kind).coverage), "number"],
    ];
    return html`<${Table} label="Errors by forecast" columns=${columns} rows=${Object.keys(FORECASTS).filter(of)} />`;
  }
  const { household, shared } = metrics.models;
  const columns = [
    ["Appliance", appliance],
    ["Eacc, shared model", (name) => number(shared.appliances[name]?.eacc, 3), "number"],
    ["Eacc, household models", (name) => number(household.appliances[name].eacc, 3), "number"],
    ["MAE kWh", (name) => number(household.appliances[name].mae_kwh, 3), "number wide"],
    ["Estimated / true", (name) => number(household.appliances[name].energy_ratio, 2), "number wide"],
  ];
  return html`<${Table} label="Errors by appliance" columns=${columns} rows=${Object.keys(household.appliances)} />`;
}
