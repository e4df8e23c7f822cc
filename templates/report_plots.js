// The report's pictures. uPlot does the axes, the cursor and the zooming.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const POWERS_OF_TEN = Array.from({ length: 10 }, (_, power) => 10 ** power);
const COUNTING = { incrs: POWERS_OF_TEN.flatMap((unit) => [unit, 2 * unit, 5 * unit]), values: (_, splits) => splits };
const DECADES = { splits: (_, __, low, high) => POWERS_OF_TEN.filter((tick) => low <= tick && tick <= high) };
const plots = new Map();

function axis(options = {}) {
  const line = { stroke: () => colour("line"), width: 1 };
  const values = (_, splits) => splits.map((value) => (value == null ? "" : compact.format(value)));
  return { stroke: () => colour("faint"), grid: line, ticks: line, values, labelSize: 16, labelFont: "12px system-ui", ...options };
}

function plot(element, options, data, onClick) {
  plots.get(element)?.destroy();
  const made = new uPlot({ width: element.clientWidth, ...options }, data, element);
  plots.set(element, made);
  // uPlot swallows the click that ends a drag.
  made.over.addEventListener("click", (event) => onClick?.(made.posToVal(event.offsetX, "x"), made.posToVal(event.offsetY, "y")));
  return made;
}

addEventListener("resize", () => plots.forEach((made, element) => made.setSize({ width: element.clientWidth, height: made.height })));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plots.forEach((made) => made.redraw()));

/** `series` holds {label, values, colour, dash}. */
function lineChart(element, x, series, { logarithmic = false, stepped = false, onClick } = {}) {
  const paths = stepped ? uPlot.paths.stepped({ align: 1 }) : undefined;
  const options = {
    height: 170,
    scales: { x: { time: false }, y: logarithmic ? { distr: 3 } : { range: (_, low, high) => [0, 1.05 * high || 1] } },
    axes: [axis({ size: 28, ...(stepped ? {} : COUNTING) }), axis(logarithmic ? DECADES : {})],
    series: [
      { label: x.label },
      ...series.map((line) => ({ label: line.label, stroke: () => colour(line.colour), dash: line.dash, width: 1.5, paths, points: { show: x.values.length < 2 } })),
    ],
  };
  return plot(element, options, [x.values, ...series.map((line) => line.values)], onClick);
}

/** Steps and pages are numbered from 1 on the axes, and each fills the unit square around its number. */
function residencyMap(element, { steps, pages }, labels, chosen, onClick, onHover) {
  const within = (count) => (_, low, high) => [Math.max(0.5, low ?? 0), Math.min(count + 0.5, high ?? Infinity)];
  const options = {
    height: 340,
    padding: [14, 10, 0, 0],
    legend: { show: false },
    cursor: { drag: { x: true, y: true, dist: 5 }, points: { show: false } },
    scales: { x: { time: false, range: within(steps.length) }, y: { dir: -1, range: within(pages.length) } },
    axes: [labels.step, labels.page].map((label, at) => axis({ label, ...COUNTING, grid: { show: false }, size: at ? 52 : 28 })),
    series: [{}, { paths: () => null, points: { show: false } }],
    hooks: {
      draw: [(map) => drawMap(map, steps, pages, chosen)],
      setCursor: [(map) => onHover(map.posToVal(map.cursor.left, "x"), map.posToVal(map.cursor.top, "y"), map.cursor.left >= 0)],
    },
  };
  return plot(element, options, [[0.5, steps.length + 0.5], [0.5, pages.length + 0.5]], onClick);
}

function drawMap(map, steps, pages, chosen) {
  const { ctx, bbox } = map;
  const unit = devicePixelRatio;
  const x = (index) => Math.round(map.valToPos(index + 0.5, "x", true));
  const y = (index) => Math.round(map.valToPos(index + 0.5, "y", true));
  const gap = y(1) - y(0) > 5 * unit ? 1 : 0;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, 0, bbox.width, bbox.top + bbox.height);
  ctx.clip();

  ctx.fillStyle = colour("sweep");
  ctx.font = `${10 * unit}px system-ui`;
  ctx.textAlign = "center";
  ctx.textBaseline = "middle";
  const marked = (kind) => steps.flatMap((step, at) => step.events.filter((event) => event.kind === kind).map((event) => [at, event.page]));
  const sweeps = marked("sweep");
  ctx.globalAlpha = Math.min(1, (x(steps.length) - x(0)) / sweeps.length / 12 + 0.1);
  for (const [at] of sweeps) ctx.fillText("▼", x(at), bbox.top - 6 * unit);
  ctx.globalAlpha = 1;
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();

  // Where many pages share a pixel, the one that was most fully in the window is drawn last.
  for (const state of ["disk", "summary", "excerpt", "raw", "pinned"]) {
    ctx.fillStyle = colour(state);
    pages.forEach(({ states }, row) => {
      states.forEach(([from, was], at) => {
        if (was !== state) return;
        const to = states[at + 1]?.[0] ?? steps.length;
        ctx.fillRect(x(from), y(row), Math.max(1, x(to) - x(from)), Math.max(1, y(row + 1) - y(row) - gap));
      });
    });
  }

  ctx.strokeStyle = colour("text");
  ctx.lineWidth = unit;
  ctx.globalAlpha = 0.55;
  ctx.strokeRect(x(chosen.step), bbox.top - 2, Math.max(1, x(chosen.step + 1) - x(chosen.step)), bbox.height + 4);
  ctx.strokeRect(bbox.left - 2, y(chosen.page), bbox.width + 4, Math.max(1, y(chosen.page + 1) - y(chosen.page)));
  ctx.globalAlpha = 1;

  ctx.strokeStyle = colour("card");
  ctx.lineWidth = 2 * unit;
  for (const [kind, sign] of [["fault", "●"], ["hold", "◆"]]) {
    const marks = marked(kind);
    ctx.fillStyle = colour(kind);
    ctx.font = `${(marks.length > 100 ? 7 : 13) * unit}px system-ui`;
    for (const [at, row] of marks) {
      const place = [sign, x(at + 0.5), row == null ? bbox.top + 6 * unit : y(row + 0.5)];
      ctx.strokeText(...place);
      ctx.fillText(...place);
    }
  }
  ctx.restore();
}
