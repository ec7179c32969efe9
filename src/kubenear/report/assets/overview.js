"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector) => [...document.querySelectorAll(selector)];
const [canvas, chooser] = ["heat", "map"].map((id) => document.getElementById(id));
const NEAR = [247, 251, 255], FAR = [8, 48, 107], UNKNOWN = [236, 178, 214], MARK = "#c2410c";
const SIZE = 1200, FONT = 28, SHORT = 16, LONG = 24;
let chosen = null, frame = null;

const css = (colour) => `rgb(${colour.join(" ")})`;
const between = (map, row, column) => (row === column ? 0 : map.distances[map.families[row]][map.families[column]]);

// Shades go by rank, so that one far domain does not wash out the rest.
function shades(map) {
  const values = [...new Set([0, ...map.distances.flat()])].filter((each) => each !== null).sort((a, b) => a - b);
  const colours = new Map(values.map((value, rank) => {
    const share = rank / Math.max(1, values.length - 1);
    return [value, NEAR.map((near, channel) => Math.round(near + (FAR[channel] - near) * share))];
  }));
  if (map.distances.some((row) => row.includes(null))) colours.set(null, UNKNOWN);
  return [values, colours];
}

function drawCells(pen, map, colours) {
  const count = map.domains.length, side = Math.min(count, SIZE), image = new ImageData(side, side);
  for (let y = 0; y < side; y++) {
    for (let x = 0; x < side; x++) {
      const value = between(map, Math.floor((y * count) / side), Math.floor((x * count) / side));
      image.data.set([...colours.get(value), 255], 4 * (y * side + x));
    }
  }
  const cells = new OffscreenCanvas(side, side);
  cells.getContext("2d").putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(cells, frame.margin, frame.margin, frame.cell * count, frame.cell * count);
  pen.textAlign = "center";
  for (let row = 0; count <= 14 && row < count; row++) {
    for (let column = 0; column < count; column++) {
      const value = between(map, row, column), [x, y] = [column, row].map((at) => frame.margin + (at + 0.5) * frame.cell);
      pen.fillStyle = colours.get(value)[1] < 140 ? "#fff" : "#1c2530";
      pen.fillText(value ?? "?", x, y, frame.cell - 6);
    }
  }
}

// Cloud names differ only in their middle, so the words that all begin or end with are left out. No two become alike.
function shortNames(names) {
  if (names.every((name) => name.length <= SHORT)) return names;
  const words = names.map((name) => name.split(/(?=[-._/])/));
  const fewest = words.reduce((least, each) => Math.min(least, each.length), Infinity);
  const shared = (at) => words.every((each) => each.at(at) === words[0].at(at));
  let [head, tail] = [0, 0];
  while (tail + 1 < fewest && shared(-1 - tail)) tail++;
  const stillLong = words.some((each) => each.slice(0, each.length - tail).join("").length >= SHORT);
  while (stillLong && head + tail + 1 < fewest && shared(head)) head++;
  const middles = words.map((each) => `${head ? "…" : ""}${each.slice(head, each.length - tail).join("")}${tail ? "…" : ""}`);
  const cut = middles.map((name) => (name.length > LONG ? `${name.slice(0, LONG / 2 - 1)}…${name.slice(-LONG / 2)}` : name));
  return new Set(cut).size === names.length ? cut : middles;
}

function drawNames(pen, map, marked) {
  const every = Math.ceil((1.3 * FONT) / frame.cell);
  map.domains.forEach((name, index) => {
    const middle = frame.margin + (index + 0.5) * frame.cell, thick = Math.max(frame.cell, 4);
    pen.fillStyle = marked.has(name) ? MARK : "#5b6673";
    if (marked.has(name)) {
      pen.fillRect(frame.margin - 12, middle - thick / 2, 9, thick);
      pen.fillRect(middle - thick / 2, frame.margin - 12, thick, 9);
    }
    if (index % every) return;
    pen.textAlign = "right";
    pen.fillText(frame.names[index], frame.margin - 18, middle, frame.margin - 20);
    pen.save();
    pen.rotate(-Math.PI / 2);
    pen.textAlign = "left";
    pen.fillText(frame.names[index], 18 - frame.margin, middle, frame.margin - 20);
    pen.restore();
  });
}

function drawLegend(values, colours) {
  const picks = values.length <= 8 ? values : [0, 1, 2, 3, 4, 5].map((n) => values[Math.round((n * (values.length - 1)) / 5)]);
  document.getElementById("legend").replaceChildren(...[...picks, ...(colours.has(null) ? [null] : [])].map((value) => {
    const [item, swatch] = ["span", "i"].map((tag) => document.createElement(tag));
    swatch.style.background = css(colours.get(value));
    item.append(swatch, String(value ?? "unknown"));
    return item;
  }));
}

function draw() {
  if (!canvas) return;
  const map = data.maps[chooser.selectedIndex], [values, colours] = shades(map);
  canvas.width = canvas.height = SIZE;
  const pen = canvas.getContext("2d");
  pen.font = `${FONT}px system-ui, sans-serif`;
  pen.textBaseline = "middle";
  const names = shortNames(map.domains);
  const margin = 24 + Math.ceil(0.6 * FONT * Math.min(LONG, names.reduce((most, name) => Math.max(most, name.length), 0)));
  frame = { map, names, margin, cell: (SIZE - margin - FONT / 2) / map.domains.length };
  drawCells(pen, map, colours);
  drawNames(pen, map, new Set(chosen?.level === map.level ? chosen.domains : []));
  drawLegend(values, colours);
}

function showLevel(level) {
  const index = data.maps.findIndex((map) => map.level === level);
  if (index >= 0 && data.maps[chooser.selectedIndex].level !== level) chooser.selectedIndex = index;
}

if (canvas) {
  chooser.selectedIndex = data.maps.findIndex((map) => map.level === data.maps.at(-1).level);
  showLevel("node.topology/rack");
  chooser.addEventListener("change", draw);
  canvas.addEventListener("pointermove", (event) => {
    const { map, margin, cell } = frame, scale = SIZE / canvas.clientWidth;
    const [row, column] = [event.offsetY, event.offsetX].map((at) => Math.floor((at * scale - margin) / cell));
    if (row in map.domains && column in map.domains) {
      const text = `${map.domains[row]} to ${map.domains[column]}: ${between(map, row, column) ?? "unknown"}`;
      document.getElementById("pair").textContent = text;
    }
  });
  draw();
}

const [branches, nodes] = [all("details"), all(".node")];
const openAtFirst = new Set(branches.filter((each) => each.open));

function mark(matches) {
  const marked = new Set([...branches, ...nodes].filter(matches)), leading = new Set();
  for (const each of marked) {
    for (let above = each.parentElement.closest("details"); above && !leading.has(above); above = above.parentElement.closest("details")) {
      leading.add(above);
    }
  }
  for (const each of [...branches, ...nodes]) each.classList.toggle("marked", marked.has(each));
  for (const each of branches) {
    each.open = marked.size ? leading.has(each) : openAtFirst.has(each);
    // Under a domain that leads to a match, the many that do not would bury it.
    const buried = marked.size && branches.length > 40 && !leading.has(each) && !marked.has(each);
    each.classList.toggle("aside", Boolean(buried) && !(each.parentElement.matches(".marked") && !leading.has(each.parentElement)));
  }
  return marked.size;
}

const [buttons, find, found] = [all(".seats button"), document.getElementById("find"), document.getElementById("found")];

function choose(button) {
  for (const each of buttons) each.setAttribute("aria-pressed", String(each === button));
  chosen = button && data.groups[button.value];
  if (chosen && canvas) showLevel(chosen.level);
  draw();
}

for (const button of buttons) {
  button.addEventListener("click", () => {
    choose(button.getAttribute("aria-pressed") === "true" ? null : button);
    find.value = found.textContent = "";
    mark((each) => chosen && (each.dataset.groups ?? "").split(" ").includes(button.value));
  });
}

find.addEventListener("input", () => {
  const wanted = find.value.trim().toLowerCase();
  const name = (each) => (each.matches(".node") ? each.textContent : each.firstElementChild.firstElementChild.title);
  if (chosen) choose(null);
  const count = mark((each) => wanted && name(each).toLowerCase().includes(wanted));
  found.textContent = wanted ? `${count.toLocaleString("en")} found.` : "";
});
