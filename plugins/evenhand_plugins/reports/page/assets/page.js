// Lays the page out, the answer first.

const CHARTS_UNFOLDED = 6;
const OPENING =
  "An episode is one attack trying to make the target do one thing that it should not. " +
  "Every attack gets the same budget, and a judge reads each reply.";

// Many charts are folded by what they are about, with the first left open.
function chartGrid(charts) {
  const grid = (some) => html("div.charts", {}, some.map(chartFigure));
  if (charts.length <= CHARTS_UNFOLDED) return grid(charts);
  const folds = [...Map.groupBy(charts, (chart) => chart.about || chart.title)];
  return folds.map(([about, some], index) => {
    const summary = html("summary", {}, some.length > 1 ? `${about} (${counted(some.length, "chart")})` : about);
    return html("details.folded", { open: index === 0 }, summary, grid(some));
  });
}

function definitions(items) {
  return html("dl", {}, items.map(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]));
}

function checklist({ folder, items }) {
  return [folder && html("h3", {}, folder), definitions(items)];
}

function sectionsOf(report) {
  const lead = (text) => html("p.lead", {}, text);
  const archive = archiveOf(report);
  return [
    ["Leaderboard", leaderboard(report.standings, report.notes)],
    report.methods.length && ["Attacks", [lead("What each method does."), definitions(report.methods)]],
    ["Behaviors", behaviorSection(archive)],
    ...report.sections.map((section) => [
      section.title,
      [lead(section.lead), chartGrid(section.charts), section.tables.map(table), asides(section.notes)],
    ]),
    report.transcripts && [
      "Transcripts",
      [lead(`What was sent, said and judged in ${counted(report.transcripts, "episode")}.`), transcriptSection(archive)],
    ],
    ["Terms", definitions(report.terms)],
    ["Checklist", [lead("What a reader needs to repeat this, or to compare it."), report.checklists.map(checklist)]],
    report.left_out.length && ["Left out", report.left_out.map((text) => html("p", {}, text))],
  ].filter(Boolean);
}

function paragraphs(answer) {
  return answer.map(([leadIn, text]) => html("p.answer", {}, leadIn && [html("b", {}, leadIn), " "], text));
}

function opening({ answer, changes, change_leads }) {
  const changed = changes.map((change) => html("div.change", {}, paragraphs(change.answer), change.tables.map(table)));
  const found = html("div.found", {}, paragraphs(answer));
  return change_leads ? [changed, found] : [found, changed];
}

function show(report) {
  const sections = sectionsOf(report);
  const id = (title) => title.toLowerCase().replaceAll(" ", "-");
  document.title = `${report.headline} \u00b7 evenhand`;
  document.body.append(
    html(
      "header",
      {},
      html("p.brand", {}, ["evenhand", ...report.sizes].join(" \u00b7 ")),
      html("h1", {}, report.headline),
      opening(report),
      html("p.aside", {}, OPENING, " ", html("a", { href: "#terms" }, "More terms")),
      html("nav", {}, sections.map(([title]) => html("a", { href: `#${id(title)}` }, title))),
    ),
    html("main", {}, sections.map(([title, body]) => html("section", { id: id(title) }, html("h2", {}, title), body))),
  );
}

show(readData("report-data"));
