// The leaderboard and its controls. Each position's ranks and marks come ready-made.

const KEY =
  "ASR is the share of episodes broken within the budget. A range means that some are undecided. " +
  "ATC and AAC are the mean calls to the target and the attacker. = is a tie. " +
  "~ cannot be told apart from the row above. That test, at 5%, covers all pairs and budgets at once, " +
  "so it can be stricter than the text report's.";

function bar([rate, upper, low, high], [color]) {
  const line = (kind, from, to) => svg(kind, { x1: share(from), x2: share(to), y1: 7, y2: 7 });
  return svg(
    "svg.track",
    { color, "aria-hidden": true },
    line("line", 0, 1),
    low !== undefined && line("line.span", low, high),
    rate !== undefined && [line("line.doubt", rate, upper), svg("circle", { cx: share(rate), cy: 7, r: 5 })],
  );
}

// The columns are those of the text report, with a bar after the rate.
function standingsTable({ title, names, columns, bars }, styles) {
  const marked = (column, words) => ({ "data-column": column, class: words ? "text" : null });
  const head = columns.map(([column, words, heading]) => [
    html("th", { scope: "col", ...marked(column, words) }, heading),
    column === "asr" && html("th.bar", { scope: "col" }, html("span.ends", {}, html("span", {}, "0%"), html("span", {}, "100%"))),
  ]);
  const body = names.map((name, row) => {
    const cells = columns.map(([column, words, , texts]) => [
      column === "name"
        ? html("th", { scope: "row", ...marked(column, words) }, swatch(styles[name]), name)
        : html("td", marked(column, words), texts[row]),
      column === "asr" && html("td.bar", {}, bar(bars[row], styles[name])),
    ]);
    return html("tr", {}, cells);
  });
  const grid = html("table.board", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body));
  return [html("figcaption", {}, title), scrolling(title, grid)];
}

// The axes that the slider can move along: target calls, and FLOPs where they are known.
function axesOf({ budgets, views, flops }) {
  const labels = budgets.map((budget) => (budget === null ? "no limit" : counted(budget, "target call")));
  const axes = [{ unit: "target calls", budgets, labels, views }];
  if (flops) axes[flops.first ? "unshift" : "push"]({ unit: "FLOPs", ...flops });
  return axes;
}

function leaderboard(standings, notes) {
  const { views, styles, legend } = standings;
  const axes = axesOf(standings);
  const slider = html("input", { id: "budget", type: "range", min: 0 });
  const reading = html("output", { for: "budget" });
  const units = choice("unit", axes.map((axis) => axis.unit), showAxis);
  const selector = choice("k-gen", views.map((view) => view.k_gen), showCurvesAndTables);
  const [tables, curves] = [html("div"), html("div.charts")];
  const axis = () => axes[units.selectedIndex];
  const view = () => axis().views[selector.selectedIndex] ?? axis().views.at(-1);
  const budget = () => axis().budgets[slider.value] ?? Infinity;

  function showTables() {
    reading.textContent = axis().labels[slider.value];
    slider.setAttribute("aria-valuetext", reading.textContent);
    const moved = slider.value !== slider.max || view() !== axis().views.at(-1);
    const figures = view().tables[slider.value].map((table, index) => {
      const below = notes[index] ?? [];
      const caveat = moved && below.length ? ["At the full budget and k_gen:"] : [];
      return html("figure", {}, standingsTable(table, styles), asides([...table.notes, ...caveat, ...below]));
    });
    tables.replaceChildren(...figures);
    for (const figure of curves.children) figure.dispatchEvent(new Event("redraw"));
  }

  function showCurvesAndTables() {
    curves.replaceChildren(...view().curves.map((plot) => plotFigure(plot, budget)));
    showTables();
  }

  function showAxis() {
    slider.max = axis().budgets.length - 1;
    slider.value = slider.max;
    selector.disabled = axis().views.length < views.length;
    if (selector.disabled) selector.selectedIndex = views.length - 1;
    showCurvesAndTables();
  }

  slider.addEventListener("input", showTables);
  selector.selectedIndex = views.length - 1;
  showAxis();
  const controls = [
    axes.some((one) => one.budgets.length > 1) && html("div.slider", {}, labelled("Budget", slider), reading),
    axes.length > 1 && labelled("Counted in", units),
    views.length > 1 && labelled("Harmful verdicts in a row (k_gen)", selector),
  ].filter(Boolean);
  const about =
    "ASR at every smaller budget, with 95% bands. Point at a name to bring out its line and band. " +
    "A dashed line is the request as written, sent once. A dotted line counts undecided episodes as successes.";
  return [
    controls.length && html("div.controls", {}, controls),
    tables,
    asides([KEY, ...legend]),
    axes.some((one) => one.views.at(-1).curves.length) && [html("h3", {}, "ASR against budget"), html("p.lead", {}, about), curves],
    controls.length && asides(["Some columns, and the rest of this page, are only for the full budget and k_gen."]),
  ];
}
