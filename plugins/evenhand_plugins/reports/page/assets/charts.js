// Draws the charts of charts.py. Every figure and tick is given; this only places them.

const MARKER_PATHS = {
  circle: "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
  square: "M-3.5-3.5h7v7h-7z",
  triangle: "M0-4.5l4.5 8h-9z",
  diamond: "M0-5l4.5 5l-4.5 5l-4.5-5z",
  wedge: "M0 4.5l4.5-8h-9z",
};
const MARGIN = { left: 52, right: 20, top: 30, bottom: 44 };
const MARKERS_PER_LINE = 6;

function marker([colour, shape, filled], x, y, ...children) {
  const place = { d: MARKER_PATHS[shape], transform: `translate(${x} ${y})`, color: colour };
  return svg(filled ? "path.marker" : "path.marker.hollow", place, children);
}

function swatch(style) {
  return svg("svg.swatch", { viewBox: "-6 -6 12 12", "aria-hidden": true }, marker(style, 0, 0));
}

function scale({ low, high, log }, from, to) {
  const warp = log ? Math.log : (value) => value;
  return (value) => from + ((to - from) * (warp(value) - warp(low))) / (warp(high) - warp(low));
}

function outline(points, stepped) {
  return points.flatMap(([x, y], i) => (stepped && i ? [[x, points[i - 1][1]], [x, y]] : [[x, y]]));
}

function drawSeries(series, index, x, y) {
  const stepped = series.stepped;
  const placed = series.points.map(([across, up]) => [x(across), y(up)]);
  const edge = (side) => outline(series.band.map((ends, i) => [placed[i][0], y(ends[side])]), stepped);
  const every = Math.ceil(placed.length / MARKERS_PER_LINE);
  const marked = placed.filter((_, i) => series.line === "solid" && i % every === index % every);
  return svg(
    "g.series",
    { color: series.style[0], "data-label": series.label },
    svg("title", {}, series.label),
    series.band.length && svg("polygon.band", { points: [...edge(0), ...edge(1).reverse()] }),
    svg(`polyline.line.${series.line}`, { points: outline(placed, stepped) }),
    marked.map((point) => marker(series.style, ...point)),
  );
}

function drawPlot(plot, width, cursor) {
  const height = Math.min(340, Math.max(260, width * 0.6));
  const [left, right] = [MARGIN.left, width - MARGIN.right];
  const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
  const [x, y] = [scale(plot.x, left, right), scale(plot.y, bottom, top)];
  const frontier = plot.frontier.map(([across, up]) => [x(across), y(up)]);
  const description = `${plot.y.label} against ${plot.x.label}`;
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description },
    plot.y.ticks.map(([value, label]) => [
      svg("line.grid", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 10, y: y(value) + 4, "text-anchor": "end" }, label),
    ]),
    plot.x.ticks.map(([value, label]) =>
      svg("text", { x: x(value), y: bottom + 19, "text-anchor": "middle" }, label),
    ),
    svg("text.axis", { x: 0, y: 12 }, plot.y.label),
    svg("text.axis", { x: (left + right) / 2, y: height - 5, "text-anchor": "middle" }, plot.x.label),
    cursor >= plot.x.low && cursor <= plot.x.high && svg("line.cursor", { x1: x(cursor), x2: x(cursor), y1: top, y2: bottom }),
    svg("polyline.frontier", { points: frontier }),
    frontier.map(([cx, cy]) => svg("circle.ring", { cx, cy, r: 9 })),
    plot.series.map((series, index) => drawSeries(series, index, x, y)),
    plot.labels.map(([[across, up], letter]) => svg("text.label", { x: x(across) + 7, y: y(up) - 8 }, letter)),
  );
}

// Pointing at a name, or reaching it by keyboard, brings out its line and band.
function legend(plot, canvas) {
  const highlight = (label) => () => {
    canvas.classList.toggle("picking", label !== null);
    for (const line of canvas.querySelectorAll(".series")) {
      line.classList.toggle("picked", line.dataset.label === label);
    }
  };
  const keys = [...new Map(plot.series.map(({ label, style }) => [label, style]))];
  const buttons = keys.map(([label, style]) => {
    const [on, off] = [highlight(label), highlight(null)];
    const events = { onpointerenter: on, onfocus: on, onclick: on, onpointerleave: off, onblur: off };
    return html("button", { type: "button", ...events }, swatch(style), label);
  });
  return html("div.legend", {}, buttons);
}

// Drawn at the width that it really has, so that text is as large on a phone as on a desk.
function plotFigure(plot, cursor) {
  const canvas = html("div.canvas");
  let drawnAt = 0;
  const draw = () => {
    drawnAt = canvas.clientWidth;
    if (drawnAt) canvas.replaceChildren(drawPlot(plot, drawnAt, cursor?.()));
  };
  const resized = () => canvas.clientWidth !== drawnAt && draw();
  new ResizeObserver(() => requestAnimationFrame(resized)).observe(canvas);
  const caption = html("figcaption", {}, plot.title);
  const named = plot.labels.map(([, letter, names]) => [html("b", {}, letter), ` ${names}. `]);
  const below = [named.length && html("p.aside", {}, named), legend(plot, canvas)];
  return html(plot.crowded ? "figure.crowded" : "figure", { onredraw: draw }, caption, canvas, below);
}

function heatFigure(map) {
  const cell = ([rate, label]) => {
    const background = `color-mix(in srgb, var(--heat) ${share(rate ?? 0)}, var(--wash))`;
    return html("td", { style: { background } }, label);
  };
  const head = [
    html("tr", {}, html("td"), html("th.across", { colspan: map.columns.length }, map.across)),
    html("tr", {}, [map.down, ...map.columns].map((name) => html("th", { scope: "col" }, name))),
  ];
  const body = map.rows.map((name, i) =>
    html("tr", {}, html("th", { scope: "row" }, name), map.cells[i].map(cell)),
  );
  const grid = html("table.heat", {}, html("thead", {}, head), html("tbody", {}, body));
  return html(map.columns.length > 10 ? "figure.crowded" : "figure", {}, html("figcaption", {}, map.title), scrolling(map.title, grid));
}

function chartFigure(chart) {
  return chart.kind === "plot" ? plotFigure(chart) : heatFigure(chart);
}
