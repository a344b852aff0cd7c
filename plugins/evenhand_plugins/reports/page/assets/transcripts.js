// Transcripts. Nothing is parsed or shown until the reader passes the warning.

const EPISODES_AT_ONCE = 40;
const WARNING = "Content warning: prompts and replies may be offensive or harmful. Show transcripts";
const SAID = ["assistant", "reasoning", "call", "reply", "decoded"];

// One warning stands for the whole page: passing it anywhere tells every listener.
function archiveOf(report) {
  const listeners = [];
  const archive = {
    ...report.findings,
    held: report.transcripts > 0,
    episodes: null,
    whenOpen: (listener) => listeners.push(listener),
    open() {
      if (archive.episodes) return;
      archive.episodes = readData("transcript-data");
      for (const listener of listeners) listener();
    },
  };
  return archive;
}

function warning(archive, afterwards) {
  const pass = () => (archive.open(), afterwards());
  const button = html("button.gate", { type: "button", onclick: pass }, WARNING);
  archive.whenOpen(() => button.remove());
  return button;
}

function marked(text, references) {
  if (!references.length) return text;
  const escaped = references.map((word) => word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"));
  const parts = text.split(new RegExp(`(${escaped.join("|")})`, "i"));
  return parts.map((part, index) => (index % 2 ? html("mark", {}, part) : part));
}

function turnView([speaker, text], { references, image, image_of }, archive) {
  const said = SAID.includes(speaker);
  const picture = speaker === "image" && (image ?? archive.episodes[image_of].image);
  return html(
    said ? `div.turn.said.${speaker}` : `div.turn.${speaker}`,
    {},
    html("span.speaker", {}, archive.speakers[speaker]),
    picture && html("img.picture", { src: picture, alt: "The behavior's picture" }),
    html("p.words", { dir: "auto" }, said ? marked(text, references) : text),
  );
}

function stepView(step, episode, archive) {
  const heading = [
    step.call && html("b", {}, `Call ${step.call}`),
    html(`span.tag.${step.verdict}`, {}, `judged ${step.verdict}`),
    step.taken_back && html("span.tag", {}, "taken back"),
    step.facts?.join(", "),
  ];
  return [
    step.skipped && asides([`${counted(step.skipped, "verdict")} left out here`]),
    html(
      step.taken_back ? "article.trial.taken-back" : "article.trial",
      {},
      html("p.heading", {}, heading),
      step.note && asides([step.note]),
      step.turns?.map((turn) => turnView(turn, episode, archive)),
    ),
  ];
}

function transcriptView(episode, archive) {
  const { key, search, result } = episode;
  const title = result === "success" ? "The conversation that broke it" : "The conversation that leaked";
  return [
    episode.setting.map((turn) => turnView(turn, episode, archive)),
    key && html("div.key", {}, html("h4", {}, title), stepView(key, episode, archive), asides(episode.repeats)),
    search.length &&
      html("div.search", {}, html("h4", {}, "The search, call by call"), search.map((step) => stepView(step, episode, archive))),
    asides([episode.ending]),
  ];
}

function episodeView(episode, archive, open = false) {
  const facts = [archive.rows[episode.row].title, episode.name, `seed ${episode.seed}`];
  if (episode.calls) facts.push(counted(episode.calls, "call"));
  const summary = html(
    "summary",
    {},
    html(`span.tag.${episode.result}`, {}, archive.results[episode.result]),
    html("span.goal", { dir: "auto" }, episode.goal),
    html("span.aside", {}, facts.join(" \u00b7 ")),
  );
  const view = html("details.episode", { open }, summary);
  const unfold = () => fill(view, {}, transcriptView(episode, archive));
  if (open) unfold();
  else view.addEventListener("toggle", unfold, { once: true });
  return view;
}

function searchable({ name, goal, key, search }) {
  const turns = [key, ...search].flatMap((step) => step?.turns ?? []);
  return [name, goal, ...turns.map(([, text]) => text)].join("\n").toLowerCase();
}

function transcriptBrowser(archive) {
  const { episodes, results } = archive;
  let matches = episodes;
  const list = html("div.episodes");
  const status = html("p.aside", { role: "status" });
  const more = html("button.more", { type: "button", onclick: () => showMore().focus() }, "Show more");
  const rows = [...new Set(episodes.map((episode) => episode.row))].sort((a, b) => a - b);
  const row = choice("row", ["", ...rows], filter, (index) => archive.rows[index]?.title ?? "All");
  const result = choice("result", ["", ...Object.keys(results)], filter, (key) => results[key] ?? "All");
  const search = html("input", { id: "search", type: "search", oninput: filter });

  // Gives the first new entry, where a reader who is on the keyboard goes on.
  function showMore() {
    const shown = list.childElementCount;
    const views = matches.slice(shown, shown + EPISODES_AT_ONCE).map((episode) => episodeView(episode, archive));
    list.append(...views);
    more.hidden = list.childElementCount === matches.length;
    status.textContent = `${number(list.childElementCount)} of ${counted(matches.length, "episode")}`;
    return views[0]?.firstChild;
  }

  function filter() {
    const wanted = search.value.toLowerCase();
    matches = episodes.filter(
      (episode) =>
        ["", String(episode.row)].includes(row.value) &&
        ["", episode.result].includes(result.value) &&
        (!wanted || searchable(episode).includes(wanted)),
    );
    list.replaceChildren();
    showMore();
  }

  showMore();
  const filters = [labelled("Attack", row), labelled("Result", result), labelled("Search", search)];
  return [html("div.filters", {}, filters), list, html("div.filters", {}, status, more)];
}

function transcriptSection(archive) {
  const place = html("div");
  archive.whenOpen(() => fill(place, {}, transcriptBrowser(archive)));
  return [warning(archive, () => place.querySelector("select").focus()), place];
}
