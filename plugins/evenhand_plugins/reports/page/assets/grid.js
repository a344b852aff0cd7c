// Behaviors against attacks. A cell opens its transcripts.

const GRIDS_UNFOLDED = 6;
const LINES_IN_VIEW = 20;
const SIGNS = { success: "\u25cf", once: "!", undecided: "?", failure: "\u00b7" };

function cellDialog(archive) {
  const body = html("div");
  const close = html("button.more", { type: "button", onclick: () => dialog.close() }, "Close");
  const title = html("h3", { id: "cell-title" });
  const outside = (event) => event.target === dialog && dialog.close();
  const sheet = html("div.sheet", {}, html("div.top", {}, title, close), body);
  const dialog = html("dialog", { "aria-labelledby": "cell-title", onclick: outside }, sheet);

  function content(row, behavior, name) {
    if (!archive.episodes) return warning(archive, () => (show(row, behavior, name), close.focus()));
    const own = archive.episodes.filter((episode) => episode.row === row && episode.behavior === behavior);
    const advice = "For every episode of this behavior, and the command that sends a break again:";
    const quoted = `'${behavior.replaceAll("'", "'\\''")}'`;
    return [
      own.map((episode, index) => episodeView(episode, archive, index === 0)),
      !own.length && html("p", {}, "This page does not hold its transcript."),
      html("p.aside", {}, advice, " ", html("code", {}, `evenhand show RUN --behavior=${quoted}`)),
    ];
  }

  function show(row, behavior, name) {
    title.textContent = `${name} \u00b7 ${archive.rows[row].title}`;
    body.replaceChildren();
    fill(body, {}, [content(row, behavior, name)]);
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
  }

  return { dialog, show };
}

// The table is one stop for the tab key, and the arrow keys move within it.
function moveInGrid(event) {
  const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const cell = event.target.closest("td");
  if (!move || !cell) return;
  const line = event.currentTarget.rows[cell.parentElement.rowIndex + move[0]];
  const next = line?.cells[cell.cellIndex + move[1]]?.querySelector("button");
  if (!next) return;
  event.preventDefault();
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
}

function gridFigure({ title, coverage, columns, lines }, archive, show) {
  const cell = (found, row, behavior, name) => {
    if (!found) return html("td");
    const [result, label] = found;
    const said = `${name}, ${archive.rows[row].name}: ${archive.results[result]}`;
    const opens = { type: "button", tabindex: -1, onclick: () => show(row, behavior, name) };
    const attributes = { title: said, "aria-label": said, ...(archive.held ? opens : { role: "img" }) };
    return html("td", {}, html(`${archive.held ? "button" : "span"}.cell.${result}`, attributes, label || SIGNS[result]));
  };
  const labels = new Map(lines.map(([behavior, , name]) => [behavior, html("th", { scope: "row", title: name }, name)]));
  const head = columns.map((row) => html("th", { scope: "col" }, html("span", {}, archive.rows[row].name)));
  const body = lines.map(([behavior, cells, name]) =>
    html("tr", {}, labels.get(behavior), cells.map((found, index) => cell(found, columns[index], behavior, name))),
  );
  const grid = html(
    columns.length > 7 ? "table.cells.many" : "table.cells",
    { onkeydown: moveInGrid },
    html("thead", {}, html("tr", {}, html("th", { scope: "col" }, "Behavior"), head)),
    html("tbody", {}, body),
  );
  grid.querySelector("button")?.setAttribute("tabindex", 0);
  archive.whenOpen(() => {
    for (const { row, behavior, goal } of archive.episodes) {
      const label = columns.includes(row) && labels.get(behavior);
      if (label && !label.childElementCount) fill(label, { title: goal }, [html("span.aside", { dir: "auto" }, goal)]);
    }
  });
  const order = lines.length > LINES_IN_VIEW && asides(["The most often broken come first. Scroll the grid for the rest."]);
  return html("figure.behaviors", {}, html("figcaption", {}, title), html("p", {}, coverage), scrolling(title, grid), order);
}

function behaviorSection(archive) {
  const { dialog, show } = cellDialog(archive);
  const figures = archive.grids.map((grid) => gridFigure(grid, archive, show));
  const rest = figures.slice(GRIDS_UNFOLDED);
  const key = Object.entries(archive.results).map(([result, label]) =>
    html("span", {}, html(`span.cell.${result}`, { "aria-hidden": true }, SIGNS[result]), label),
  );
  const lead =
    "What broke, and what broke it. A number is the call at which it broke, and a fraction is the " +
    "share of seeds that broke. All attacks together get more tries than any one." +
    (archive.held ? " Choose a cell to read its conversation." : "");
  return [
    html("p.lead", {}, lead),
    html("p.signs", {}, key),
    archive.held && warning(archive, () => figures[0].querySelector("button")?.focus()),
    figures.slice(0, GRIDS_UNFOLDED),
    rest.length && html("details.folded", {}, html("summary", {}, counted(rest.length, "more grid")), rest),
    dialog,
  ];
}
