// Draws the report's plots. Names reach the page only through textContent and fillText.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const length = Math.max(data.length, 1);
const TIMES = ["ns", "µs", "ms", "s"];
const SIZES = ["B", "kB", "MB", "GB", "TB", "PB"];
const AXIS = 22;

// The part of the run that the timeline and the injection plot show.
let [from, to] = [0, length];

let colours = {};
const colour = (name) =>
  (colours[name] ??= getComputedStyle(document.documentElement).getPropertyValue("--" + name));

// A value in the unit that suits `like`.
function scaled(value, units, digits = 3, like = value) {
  const unit = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log10(like) / 3)));
  return `${+(value / 1000 ** unit).toPrecision(digits)} ${units[unit]}`;
}

// A moment, with enough digits to tell it from one that is `apart` away.
function moment(value, apart, like = value) {
  const digits = Math.ceil(Math.log10(Math.max(value, 1) / Math.max(apart, 1))) + 2;
  return scaled(value, TIMES, Math.max(3, Math.min(15, digits)), like);
}

// Round values from `from` to `to`, at most about `most` of them.
function ticks(from, to, most) {
  const rough = Math.max((to - from) / Math.max(most, 1), 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, at) => (first + at) * step);
}

// Clears a canvas at its present size, and gives its pen.
function fresh(canvas, height) {
  canvas.style.height = height + "px";
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

function box(pen, name, x, y, width, height, strength = 1) {
  pen.fillStyle = colour(name);
  pen.globalAlpha = strength;
  pen.fillRect(x, y, width, height);
  pen.globalAlpha = 1;
}

function write(pen, text, x, y, align = "left", room = Infinity, name = "faint") {
  while (text.length > 1 && pen.measureText(text).width > room) text = text.slice(0, -2) + "…";
  pen.fillStyle = colour(name);
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

function timeAxis(pen, from, to, left, width, y, top, bottom) {
  for (const tick of ticks(from, to, width / 110)) {
    const x = left + ((tick - from) / (to - from)) * width;
    box(pen, "line", x, top, 1, bottom - top);
    write(pen, moment(tick, (to - from) / 20, to), x, y, x > left + width - 35 ? "right" : "center");
  }
}

// Shows the lines that `describe` gives for the point under the pointer.
function explain(canvas, describe) {
  const tip = byId("tip");
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
  canvas.addEventListener("pointermove", (event) => {
    const lines = describe(event.offsetX, event.offsetY);
    tip.hidden = !lines;
    if (!lines) return;
    tip.textContent = lines.filter(Boolean).join("\n");
    tip.style.left = "0";
    tip.style.left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20) + "px";
    tip.style.top = Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4) + "px";
  });
}

const LABELS = data.timeline.lanes.some((lane) => lane.label.includes(" · stream ")) ? 190 : 140;
const gutter = (canvas) => Math.min(LABELS, canvas.clientWidth / 3);

function timeline(canvas) {
  const { lanes, arrows, marks, texts } = data.timeline;
  const row = lanes.length > 40 ? 13 : lanes.length > 16 ? 18 : 26;
  const height = AXIS + lanes.length * row;
  const middle = (lane) => AXIS + (lane + 0.5) * row;
  const room = () => canvas.clientWidth - gutter(canvas);
  const toX = (time) => gutter(canvas) + ((time - from) / (to - from)) * room();
  const toTime = (x) => from + ((x - gutter(canvas)) / room()) * (to - from);

  // Blocks too thin to draw add up in each column of pixels, so that busy stretches look solid.
  function drawLane(pen, blocks, left, width, y) {
    const scale = width / (to - from);
    const [cover, heaviest, styles] = [0, 0, 0].map(() => new Float32Array(Math.ceil(width) + 1));
    for (const [begin, size, style, name, detail, count, filled] of blocks) {
      if (begin > to) break;
      if (begin + size < from) continue;
      const x0 = Math.max(0, (begin - from) * scale);
      const x1 = Math.min(width, (begin + size - from) * scale);
      const strength = count === 1 ? 1 : filled / 100;
      if (count === 1 && x1 - x0 >= 5) {
        box(pen, texts[style], left + x0, y, x1 - x0 - 0.6, row - 3);
        if (x1 - x0 > 44 && row > 13) {
          const byActor = ["compute", "call"].includes(texts[style]);
          const label = (byActor && texts[detail]) || texts[name];
          write(pen, label, left + x0 + 4, y + row / 2 - 1, "left", x1 - x0 - 8, "on");
        }
        continue;
      }
      for (let x = Math.floor(x0); x <= x1; x++) {
        const part = Math.max(Math.min(x1, x + 1) - Math.max(x0, x), 1e-9) * strength;
        cover[x] += part;
        if (part > heaviest[x]) [heaviest[x], styles[x]] = [part, style];
      }
    }
    cover.forEach((part, x) => {
      if (part > 0) box(pen, texts[styles[x]], left + x, y, 1, row - 3, Math.min(1, 0.15 + 0.85 * part));
    });
  }

  function draw() {
    const pen = fresh(canvas, height);
    const [left, width] = [gutter(canvas), room()];
    lanes.forEach((lane, at) => {
      write(pen, lane.label, 0, middle(at) - 1, "left", left - 8);
      box(pen, "lane", left, AXIS + at * row, width, row - 3);
    });
    timeAxis(pen, from, to, left, width, 8, AXIS - 5, height);
    pen.beginPath();
    pen.rect(left, 0, width, height);
    pen.clip();
    lanes.forEach((lane, at) => drawLane(pen, lane.blocks, left, width, AXIS + at * row));
    const flying = arrows.filter(([, sent, , landed]) => sent <= to && landed >= from);
    pen.strokeStyle = pen.fillStyle = colour("ink");
    pen.globalAlpha = 0.55;
    for (const [source, sent, target, landed] of flying.length <= 80 ? flying : []) {
      pen.beginPath();
      pen.moveTo(toX(sent), middle(source));
      pen.lineTo(toX(landed), middle(target));
      pen.stroke();
      pen.fillRect(toX(landed) - 2, middle(target) - 2, 4, 4);
    }
    for (const [at] of marks) box(pen, "ink", toX(at) - 1, AXIS - 6, 2, height, 0.7);
    byId("range").textContent = [from, to].map((at) => moment(at, to - from, to)).join(" to ");
  }

  function show(begin, size) {
    from = Math.max(0, Math.min(begin, length - size));
    to = from + size;
    drawAll();
  }

  function zoom(factor, around = (from + to) / 2) {
    const size = Math.min(length, Math.max((to - from) * factor, 20, length * 1e-12));
    show(around - ((around - from) / (to - from)) * size, size);
  }

  canvas.addEventListener("wheel", (event) => {
    // The page still scrolls over the labels, and when there is no more to zoom out to.
    if (event.offsetX < gutter(canvas) || (event.deltaY > 0 && to - from >= length)) return;
    event.preventDefault();
    const notch = event.deltaMode ? 30 : 1;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      show(from + (event.deltaX * notch * (to - from)) / room(), to - from);
    } else {
      zoom(Math.exp(event.deltaY * notch * 0.003), toTime(event.offsetX));
    }
  }, { passive: false });
  let held = null;
  canvas.addEventListener("pointerdown", (event) => {
    held = toTime(event.offsetX);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("lostpointercapture", () => (held = null));
  canvas.addEventListener("pointerup", () => (held = null));
  canvas.addEventListener("pointermove", (event) => {
    if (held !== null) show(from + held - toTime(event.offsetX), to - from);
  });
  byId("in").addEventListener("click", () => zoom(0.5));
  byId("out").addEventListener("click", () => zoom(2));
  byId("all").addEventListener("click", () => show(0, length));

  explain(canvas, (x, y) => {
    const lane = lanes[Math.floor((y - AXIS) / row)];
    if (held !== null) return null;
    if (x < gutter(canvas)) return lane?.label ? [lane.label] : null;
    const near = marks.filter(([at]) => Math.abs(toX(at) - x) < 3);
    if (near.length) return near.slice(0, 8).map(([, text]) => texts[text]);
    const time = toTime(x);
    const under = (slack) =>
      lane?.blocks.findLast(([begin, size]) => begin - slack <= time && time <= begin + size + slack);
    const block = under(0) ?? under((2 * (to - from)) / room());
    if (!block) return null;
    const [begin, size, , name, detail, count, filled] = block;
    const when = `${scaled(size, TIMES)}, from ${moment(begin, size)}`;
    if (count === 1) return [texts[name], texts[detail], when];
    if (count === 0) return [lane.label, `${filled}% computing`, when];
    return [`${count.toLocaleString("en")} slices, such as ${texts[name]}`, `${filled}% filled`, when];
  });

  const used = new Set(lanes.flatMap((lane) => lane.blocks.map((block) => texts[block[2]])));
  const meanings = { compute: "compute", call: "handler", team: "team work", driver: "driver",
    span: "span", transit: "transit", queueing: "queueing", timers: "timer", unrecorded: "unrecorded", sync: "sync",
    upload: "copy in", kernel: "GPU kernel", download: "copy out" };
  // Another tool's slices are coloured by name.
  for (const style of data.matrix ? Object.keys(meanings).filter((style) => used.has(style)) : []) {
    const [item, swatch] = ["li", "i"].map((tag) => document.createElement(tag));
    swatch.style.background = `var(--${style})`;
    item.append(swatch, meanings[style]);
    byId("legend").append(item);
  }
  return draw;
}

function injection(canvas) {
  const bins = data.injection;
  const perSecond = (value) => scaled(value, SIZES) + "/s";
  const total = (values) => values.reduce((sum, value) => sum + value, 0);
  const [top, bottom] = [24, 180];
  let bars = [];
  explain(canvas, (x) => {
    const bar = x >= gutter(canvas) && bars.find(({ x1 }) => x < x1);
    if (!bar) return null;
    const when = `in ${scaled(bar.span, TIMES)}, from ${moment(bar.begin, bar.span)}`;
    return [perSecond(bar.rate), `${scaled(bar.bytes, SIZES)} ${when}`];
  });
  return () => {
    const pen = fresh(canvas, bottom + AXIS);
    const [left, width] = [gutter(canvas), canvas.clientWidth - gutter(canvas)];
    const toX = (time) => left + Math.round(Math.max(0, Math.min(1, (time - from) / (to - from))) * width);
    const each = Math.ceil((((to - from) / length) * bins.length) / 300);
    const span = (each * length) / bins.length;
    bars = [];
    for (let bar = Math.floor(from / span); bar * span < to && bar * each < bins.length; bar++) {
      const [begin, bytes] = [bar * span, total(bins.slice(bar * each, (bar + 1) * each))];
      bars.push({ begin, span, bytes, rate: (bytes / span) * 1e9, x0: toX(begin), x1: toX(begin + span) });
    }
    const rates = bars.map((bar) => bar.rate);
    const [peak, mean] = [Math.max(0, ...rates), total(rates) / Math.max(rates.length, 1)];
    const toY = (value) => bottom - (value / Math.max(peak, 1)) * (bottom - top);
    for (const tick of ticks(0, peak, 5)) {
      box(pen, "line", left, toY(tick), width, 1);
      write(pen, perSecond(tick), left - 8, toY(tick), "right");
    }
    timeAxis(pen, from, to, left, width, bottom + 14, bottom, bottom + 5);
    for (const { x0, x1, rate } of bars) {
      box(pen, "transit", x0, toY(rate), Math.max(1, x1 - x0), bottom - toY(rate));
    }
    for (let x = left; x < left + width; x += 8) box(pen, "ink", x, toY(mean), 4, 1);
    write(pen, `peak ${perSecond(peak)}; mean ${perSecond(mean)} (dashed)`, left + width, 8, "right");
  };
}

const counted = (things, noun) => `${things.toLocaleString("en")} ${noun}${things === 1 ? "" : "s"}`;

// Three panels over the syncs: each row's load, the imbalance, and the actors that moved.
function load(canvas) {
  const { rows, columns } = data.load;
  const row = rows.length > 16 ? 14 : 22;
  const [title, panel] = [30, 70];
  const grid = rows.length * row;
  const [lineBase, barBase] = [1, 2].map((panels) => grid + panels * (title + panel));
  const pitch = () => (canvas.clientWidth - gutter(canvas)) / columns.length;
  const times = (ratio) => `${+ratio.toFixed(2)}×`;
  explain(canvas, (x, y) => {
    const column = columns[Math.floor((x - gutter(canvas)) / pitch())];
    if (!column) return null;
    const { first, last, at, loads, imbalance, moves, bytes } = column;
    const under = Math.floor(y / row);
    return [
      `${first === last ? `sync ${first}, at` : `syncs ${first}–${last}, up to`} ${scaled(at, TIMES)}`,
      rows[under] && `${rows[under]}: ${scaled(loads[under], TIMES)}`,
      imbalance && `imbalance ${times(imbalance)}`,
      `${counted(moves, "move")}, ${scaled(bytes, SIZES)}`,
    ];
  });
  return () => {
    const pen = fresh(canvas, barBase + AXIS);
    const [left, each] = [gutter(canvas), pitch()];
    const [width, gap] = [each * columns.length, each > 9 ? 2 : 0];
    const edge = (at) => Math.round(left + at * each);
    rows.forEach((label, at) => write(pen, label, 0, (at + 0.5) * row - 1, "left", left - 8));
    columns.forEach(({ loads }, at) => {
      const [x, wide, most] = [edge(at), edge(at + 1) - edge(at) - gap, Math.max(1, ...loads)];
      loads.forEach((value, down) => {
        box(pen, "lane", x, down * row, wide, row - 2);
        box(pen, "compute", x, down * row, wide, row - 2, value / most);
        const ink = value / most > 0.6 ? "on" : "ink";
        if (wide >= 56) write(pen, scaled(value, TIMES), x + wide / 2, (down + 0.5) * row - 1, "center", wide, ink);
      });
    });

    // Draws a panel's name and its scale, and gives the height of a value.
    function scale(name, base, least, most, show) {
      write(pen, name, 0, base - panel / 2);
      const toY = (value) => base - ((value - least) / (most - least)) * panel;
      for (const value of [least, most]) {
        box(pen, "line", left, toY(value), width, 1);
        write(pen, show(value), left - 8, toY(value), "right");
      }
      return toY;
    }
    const worst = Math.max(1.1, ...columns.map((column) => column.imbalance));
    const lineY = scale("imbalance", lineBase, 1, worst, times);
    const points = columns.flatMap(({ imbalance }, at) => (imbalance ? [[left + (at + 0.5) * each, lineY(imbalance)]] : []));
    pen.beginPath();
    points.forEach(([x, y]) => pen.lineTo(x, y));
    [pen.strokeStyle, pen.lineWidth] = [colour("transit"), 2];
    pen.stroke();
    if (gap) points.forEach(([x, y]) => box(pen, "transit", x - 3, y - 3, 6, 6));

    const barY = scale("actors moved", barBase, 0, Math.max(1, ...columns.map((column) => column.moves)), String);
    columns.forEach(({ first, moves, bytes }, at) => {
      const [middle, wide] = [left + (at + 0.5) * each, Math.min(each - gap, 40)];
      box(pen, "sync", middle - wide / 2, barY(moves), wide, barBase - barY(moves));
      if (moves && each >= 56) write(pen, scaled(bytes, SIZES), middle, barY(moves) - 8, "center");
      if (at % Math.ceil(44 / each) === 0) write(pen, String(first), middle, barBase + 14, "center");
    });
    write(pen, "sync", 0, barBase + 14);
  };
}

function matrix(canvas) {
  const { nouns: [place, thing], places, group, side, bytes, messages } = data[canvas.id];
  const most = Math.max(1, ...bytes);
  const left = 44;
  const cell = () => Math.max(2, Math.floor(Math.min(84, 520 / side, (canvas.clientWidth - left - 110) / side)));
  const named = (at) =>
    group > 1 ? `${place}s ${at * group}–${Math.min(places, (at + 1) * group) - 1}` : `${place} ${at}`;
  explain(canvas, (x, y) => {
    const [target, source] = [x - left, y - AXIS].map((along) => Math.floor(along / cell()));
    if (Math.min(source, target) < 0 || Math.max(source, target) >= side) return null;
    const at = source * side + target;
    const sent = `${scaled(bytes[at], SIZES)} in ${counted(messages[at], thing)}`;
    return [`${named(source)} → ${named(target)}`, sent];
  });
  return () => {
    const size = cell();
    const [whole, gap] = [size * side, size > 9 ? 2 : 0];
    const pen = fresh(canvas, AXIS + whole);
    const strength = (share) => 0.2 + 0.8 * share;
    bytes.forEach((value, at) => {
      const [x, y] = [left + (at % side) * size, AXIS + Math.floor(at / side) * size];
      box(pen, "lane", x, y, size - gap, size - gap);
      if (!messages[at]) return;
      box(pen, "compute", x, y, size - gap, size - gap, strength(value / most));
      const ink = value / most > 0.6 ? "on" : "ink";
      if (size >= 56) write(pen, scaled(value, SIZES), x + size / 2, y + size / 2, "center", size, ink);
    });
    for (let at = 0; at < side; at += Math.ceil(40 / size)) {
      write(pen, String(at * group), left + (at + 0.5) * size, 10, "center");
      write(pen, String(at * group), left - 8, AXIS + (at + 0.5) * size, "right");
    }
    const [x, tall] = [left + whole + 20, Math.min(whole - gap, 160)];
    box(pen, "lane", x, AXIS, 12, tall);
    for (let y = 0; y < tall; y++) box(pen, "compute", x, AXIS + y, 12, 1, strength(1 - y / tall));
    write(pen, scaled(most, SIZES), x + 18, AXIS + 6);
    write(pen, "0 B", x + 18, AXIS + tall - 6);
  };
}

const plots = Object.entries({ timeline, injection, load, matrix, moves: matrix })
  .filter(([id]) => byId(id))
  .map(([id, plot]) => plot(byId(id)));

function drawAll() {
  colours = {};
  plots.forEach((draw) => draw());
}
drawAll();
addEventListener("resize", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
