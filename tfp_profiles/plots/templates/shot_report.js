const Z_95 = 1.96;
const frameCount = data.captions.length;
const times = data.time ?? data.captions.map((_, row) => row);
const rowsByTime = times.map((_, row) => row).sort((a, b) => times[a] - times[b]);
const sortedTimes = rowsByTime.map(row => times[row]);
const exclusions = new Set(data.exclusions);
const [slider, calibratedBox, excludeField, caption] =
  ["frame", "calibrated", "exclude", "caption"].map(id => document.getElementById(id));
const MARKERS = {
  inlier: {color: "#444", size: 5},
  outlier: {color: "#ff7f0e", symbol: "x", size: 7},
  suspect: {color: "#ff7f0e", size: 8},
  rejected: {color: "#9467bd", symbol: "square-open", size: 9},
  excluded: {color: "#000", symbol: "circle-open", size: 14},
};
// The buttons are listed, so that none that uploads a figure appears, whatever Plotly's defaults are.
const CONFIG = {
  responsive: true, displaylogo: false, modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
};

const mapValues = (object, transform) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, transform(value)]));

/** Returns a function from a frame to its row of a base64 [frame, column] float32 array. */
function decodeArray(text) {
  const values = new Float32Array(Uint8Array.from(atob(text), c => c.charCodeAt(0)).buffer);
  const width = values.length / frameCount;
  return row => Array.from(values.subarray(row * width, (row + 1) * width));
}

const decodeSeries = series => series && {...series, value: decodeArray(series.value), std: decodeArray(series.std)};

const quantities = data.quantities.map(q => ({
  ...q,
  ...mapValues({profile: q.profile, gradient: q.gradient, scaleLength: q.scaleLength}, decodeSeries),
  pedestal: mapValues(q.pedestal, decodeSeries),
  channels: q.channels && mapValues(q.channels, decodeArray),
}));

/** Returns a line with its credible interval, which is one polygon for each run of finite values. */
function buildCurveTraces(x, y, std, color, name) {
  const interval = {x: [], y: []};
  let run = [];
  for (let i = 0; i <= x.length; i++) {
    if (Number.isFinite(y[i] + std[i])) {
      run.push(i);
    } else if (run.length) {
      const reversed = run.toReversed();
      interval.x.push(...run.map(j => x[j]), ...reversed.map(j => x[j]), null);
      interval.y.push(...run.map(j => y[j] + Z_95 * std[j]), ...reversed.map(j => y[j] - Z_95 * std[j]), null);
      run = [];
    }
  }
  return [
    {
      ...interval, name: "interval", legendgroup: name, showlegend: false, hoverinfo: "skip", mode: "none",
      fill: "toself", fillcolor: `${color}38`,
    },
    {x, y, name, legendgroup: name, mode: "lines", line: {color, width: 2}},
  ];
}

/** Returns the markers of the channels that `isSelected` accepts. `y` is where `value` is drawn. */
function buildChannelTrace(name, marker, isSelected, {x, value, y = value, error}) {
  const channels = x.map((_, i) => i).filter(i => Number.isFinite(x[i] + y[i]) && isSelected(i));
  return {
    name, marker, mode: "markers", customdata: channels, hoverinfo: "text", showlegend: channels.length > 0,
    x: channels.map(i => x[i]), y: channels.map(i => y[i]),
    text: channels.map(i => `channel ${i}: ${value ? value[i].toPrecision(4) : name}`),
    error_y: {visible: !!error, array: error && channels.map(i => error[i]), color: "#ccc", width: 0, thickness: 1},
  };
}

/** Returns axis limits that include zero and `values`, but for `trim` of them at each end. */
function computeRange(values, headroom, trim = 0) {
  const sorted = values.filter(Number.isFinite).sort((a, b) => a - b), skip = Math.floor(trim * sorted.length);
  const low = Math.min(0, sorted[skip]), high = Math.max(0, sorted.at(-1 - skip));
  return high > low ? [low - 0.05 * (high - low), high + headroom * (high - low)] : undefined;
}

function drawPlot(q, kind, traces, xLabel, yLabel, {range, height = 230, type, showlegend = true, extra} = {}) {
  const layout = {
    height, showlegend, margin: {l: 75, r: 15, t: 30, b: 45}, legend: {orientation: "h", y: 1, yanchor: "bottom"},
    uirevision: "constant", hovermode: "closest", xaxis: {title: {text: xLabel}, zeroline: false},
    yaxis: {title: {text: yLabel}, range, type, exponentformat: "e", minorloglabels: "complete"}, ...extra,
  };
  Plotly.react(`${q.name}-${kind}`, traces, layout, CONFIG);
}

function drawProfile(q, row) {
  const fit = q.profile.value(row), traces = [];
  let range = computeRange(fit, 0.3);
  if (q.channels) {
    const channels = mapValues(q.channels, getRow => getRow(row));
    const source = calibratedBox.checked ? "calibrated" : "measured", value = channels[source];
    range ??= computeRange(value, 0.4, 0.1);
    const margin = range && 0.02 * (range[1] - range[0]);
    const y = range ? value.map(v => Math.min(Math.max(v, range[0] + margin), range[1] - margin)) : value;
    const points = {x: channels.position, value, y};
    const isInlier = i => !channels.is_outlier[i] && !channels.is_rejected[i];
    traces.push(
      buildChannelTrace("points", MARKERS.inlier, isInlier, {...points, error: channels[`${source}_error`]}),
      buildChannelTrace("outliers", MARKERS.outlier, i => channels.is_outlier[i], points),
      buildChannelTrace("rejected", MARKERS.rejected, i => channels.is_rejected[i], points),
      buildChannelTrace("to exclude", MARKERS.excluded, i => exclusions.has(`${q.name}:${i}`), points),
    );
  }
  const [interval, line] = buildCurveTraces(data.grid, fit, q.profile.std(row), q.color, "fit");
  // The line must not take the clicks that are meant for the points under it.
  traces.push(interval, {...line, hoverinfo: q.channels ? "skip" : "all"});
  drawPlot(q, "profile", traces, data.positionLabel, q.profile.label, {range, height: 340});
}

function drawDerivative(q, kind, row, trim) {
  const value = q[kind].value(row), traces = buildCurveTraces(data.grid, value, q[kind].std(row), q.color, kind);
  drawPlot(q, kind, traces, data.positionLabel, q[kind].label, {range: computeRange(value, 0.15, trim), showlegend: false});
}

/** A rejected channel has no gain, so it is drawn on a separate axis above the others. */
function drawCorrections(q, row) {
  const channels = mapValues(q.channels, getRow => getRow(row)), x = channels.position;
  const points = {x, value: channels.correction, error: channels.correction_std.map(std => Z_95 * std)};
  const traces = [
    buildChannelTrace(q.correctionName, MARKERS.inlier, i => !channels.is_suspect[i], points),
    buildChannelTrace("suspect", MARKERS.suspect, i => channels.is_suspect[i], points),
    {...buildChannelTrace("rejected", MARKERS.rejected, i => channels.is_rejected[i], {x, y: x.map(() => 0.95)}), yaxis: "y2"},
  ];
  const extra = {yaxis2: {overlaying: "y", range: [0, 1], visible: false, fixedrange: true}};
  const type = q.correctionName === "gain" ? "log" : "linear";
  drawPlot(q, "corrections", traces, data.positionLabel, q.correctionName, {type, extra});
}

function drawHistories(q) {
  const getColumn = (getRow, column) => rowsByTime.map(row => getRow(row)[column]);
  const traces = (data.isFolded ? [0, 0.45, 0.75] : [0.5, 0.7, 0.87]).flatMap((fraction, index) => {
    const point = Math.round(fraction * (data.grid.length - 1)), color = [q.color, "#7f7f7f", "#9467bd"][index];
    const [value, std] = [q.profile.value, q.profile.std].map(getRow => getColumn(getRow, point));
    return buildCurveTraces(sortedTimes, value, std, color, `at ${+data.grid[point].toPrecision(3)}`);
  });
  drawPlot(q, "history", traces, data.timeLabel, q.profile.label);
  for (const [parameter, series] of Object.entries(q.pedestal)) {
    const error = {array: getColumn(series.std, 0).map(std => Z_95 * std), color: "#ccc", width: 0, thickness: 1};
    const trace = {
      name: parameter, mode: "markers", marker: {color: q.color, size: 5},
      x: sortedTimes, y: getColumn(series.value, 0), error_y: error,
    };
    drawPlot(q, `pedestal-${parameter}`, [trace], data.timeLabel, series.label, {height: 200, showlegend: false});
  }
}

const listTimePlots = q => ["history", ...Object.keys(q.pedestal).map(parameter => `pedestal-${parameter}`)];

function showFrame(requestedRow) {
  slider.value = requestedRow;
  const row = slider.valueAsNumber;
  const time = data.time ? `, t = ${+times[row].toPrecision(7)} ${data.timeUnit}`.trimEnd() : "";
  caption.textContent = `frame ${row}${time}: ${data.captions[row]}`;
  caption.classList.toggle("flagged", data.captions[row] !== "ok");
  for (const button of document.querySelectorAll("#flags button")) {
    button.ariaCurrent = +button.value === row ? "true" : null;
  }
  const buildLine = (i, line) => ({type: "line", x0: times[i], x1: times[i], yref: "paper", y0: 0, y1: 1, line});
  const shapes = [...data.jumps.map(i => buildLine(i, {color: "#aaa", dash: "dot", width: 1})), buildLine(row, {width: 1.5})];
  for (const q of quantities) {
    drawProfile(q, row);
    drawDerivative(q, "gradient", row, 0);
    if (q.scaleLength) drawDerivative(q, "scaleLength", row, 0.08);
    if (q.correctionName) drawCorrections(q, row);
    for (const kind of listTimePlots(q)) Plotly.relayout(`${q.name}-${kind}`, {shapes});
  }
}

function showExcludeFlag() {
  const items = [...exclusions].join(",");
  // A system's name comes from the user's file, and the flag is pasted into a shell.
  const quoted = /^[\w:.,+-]*$/.test(items) ? items : `'${items.replaceAll("'", "'\\''")}'`;
  excludeField.value = items && `--exclude=${quoted}`;
}

function toggleExclusion(q, channel) {
  const item = `${q.name}:${channel}`;
  if (!exclusions.delete(item)) exclusions.add(item);
  showExcludeFlag();
  drawProfile(q, slider.valueAsNumber);
}

for (const q of quantities) {
  const section = document.querySelector("main").appendChild(document.createElement("section"));
  for (const kind of ["profile", "gradient", "scaleLength", ...listTimePlots(q), "corrections"]) {
    section.appendChild(document.createElement("div")).id = `${q.name}-${kind}`;
  }
}
quantities.forEach(drawHistories);
calibratedBox.parentElement.hidden = !quantities.some(q => q.correctionName);
showFrame(data.start);
showExcludeFlag();

const stepFrame = increment => showFrame(slider.valueAsNumber + increment);
slider.oninput = calibratedBox.onchange = () => stepFrame(0);
document.getElementById("previous").onclick = () => stepFrame(-1);
document.getElementById("next").onclick = () => stepFrame(1);
document.getElementById("flags").onclick = event => event.target.matches("button") && showFrame(event.target.value);
document.getElementById("copy").onclick = () => {
  // The selection can also be copied with the keyboard, where a browser has no clipboard for this page.
  excludeField.select();
  navigator.clipboard?.writeText(excludeField.value);
};
document.onkeydown = event => {
  const increment = {ArrowLeft: -1, ArrowRight: 1}[event.key];
  if (increment && event.target !== slider) stepFrame(increment);
};
for (const q of quantities) {
  const onClick = (kind, handle) =>
    document.getElementById(`${q.name}-${kind}`).on("plotly_click", event => handle(event.points[0]));
  for (const kind of listTimePlots(q)) onClick(kind, point => showFrame(rowsByTime[point.pointIndex]));
  if (q.channels) onClick("profile", point => toggleExclusion(q, point.customdata));
  if (q.correctionName) onClick("corrections", point => toggleExclusion(q, point.customdata));
}
