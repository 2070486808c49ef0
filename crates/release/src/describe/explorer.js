// Draws a cell's download by package, or one package's by file. Names are only ever set as text.
"use strict";

const byId = (id) => document.getElementById(id);
const cells = JSON.parse(byId("cells").textContent);
/** The paths of the files that are ticked for exclusion. */
const ticked = new Set();

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const sizeOf = (parts) => sum(parts.map((part) => part.size));
const percent = (part, whole) => `${((100 * part) / whole).toFixed(1)}%`;

function bytes(count) {
  if (count >= 1e9) return `${(count / 1e9).toFixed(2)} GB`;
  if (count >= 1e6) return `${(count / 1e6).toFixed(1)} MB`;
  return count >= 1e3 ? `${Math.round(count / 1e3)} kB` : `${count} B`;
}

/** The least and the most that a split would spare of these files, or nothing. */
function splitSaving(files) {
  const [least, most] = [0, 1].map((end) => sum(files.map((file) => file.split?.[end] ?? 0)));
  return most ? `${bytes(least)} to ${bytes(most)}` : "";
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** What is shown follows the address, as in `#0/3`, so that the browser's back button works. */
function shown() {
  const [cellNumber, packageNumber] = location.hash.slice(1).split("/").map((word) => parseInt(word));
  const number = cells[cellNumber] ? cellNumber : 0;
  return { number, cell: cells[number], opened: cells[number].packages[packageNumber] };
}

/** The packages or files that are shown, and what they leave of the whole. */
function parts({ number, cell, opened }) {
  const listed = opened?.files ?? cell.packages.map((one, place) => ({ ...one, link: `#${number}/${place}` }));
  const size = (opened ?? cell).size - sizeOf(listed);
  const name = opened ? "smaller files" : "the launcher and the lists of files";
  return size > 0 ? [...listed, { name, size, isRest: true }] : listed;
}

/** Gives each part a box of its size, by halving the list and the longer side in turn. */
function layOut(list, box) {
  if (list.length <= 1) return list.map((part) => ({ part, ...box }));
  const total = sizeOf(list);
  let count = 1;
  while (count < list.length - 1 && sizeOf(list.slice(0, count + 1)) <= total / 2) count++;
  const share = sizeOf(list.slice(0, count)) / total;
  const [side, start] = box.width > box.height ? ["width", "left"] : ["height", "top"];
  const first = { ...box, [side]: box[side] * share };
  const second = { ...box, [side]: box[side] - first[side], [start]: box[start] + first[side] };
  return [...layOut(list.slice(0, count), first), ...layOut(list.slice(count), second)];
}

function toggle(file) {
  ticked.delete(file.name) || ticked.add(file.name);
  draw();
}

function tile({ part, ...box }, place) {
  const label = part.link || part.isRest ? part.name : part.name.split("/").pop();
  const made = element(part.link ? "a" : "div", { className: "tile", title: `${part.name}: ${bytes(part.size)}` });
  if (box.width > 44 && box.height > 34) made.append(element("b", {}, label), element("div", {}, bytes(part.size)));
  if (part.link) made.href = part.link;
  if (part.pattern) made.onclick = () => toggle(part);
  made.classList.toggle("rest", Boolean(part.isRest));
  made.classList.toggle("ticked", Boolean(part.pattern) && ticked.has(part.name));
  made.classList.toggle("can-tick", Boolean(part.pattern));
  for (const [key, pixels] of Object.entries(box)) made.style[key] = `${pixels}px`;
  made.style.setProperty("--hue", 215 + 47 * place);
  return made;
}

function row(part, hasSplit) {
  let name = part.name;
  if (part.link) name = element("a", { href: part.link }, part.name);
  if (part.pattern) {
    const box = element("input", { type: "checkbox", checked: ticked.has(part.name) });
    box.onchange = () => {
      box.checked ? ticked.add(part.name) : ticked.delete(part.name);
      drawPicture(shown());
      drawChoice(shown().cell);
    };
    name = element("label", {}, box, part.name);
  }
  const columns = [name, bytes(part.size), part.installed ? bytes(part.installed) : ""];
  if (hasSplit) columns.push(splitSaving(part.files ?? [part]));
  return element("tr", {}, ...columns.map((content) => element("td", {}, content)));
}

function advice({ cell, opened }, split) {
  if (opened) {
    const share = `${bytes(opened.size)}, or ${percent(opened.size, cell.size)} of the download`;
    return `${opened.name} takes ${share}. Tick files to see what excluding them would spare.`;
  }
  const sentences = [`A new volunteer downloads ${bytes(cell.size)}.`];
  if (cell.isSplit) sentences.push("This cell holds only its own cards' GPU code.");
  if (split) sentences.push(`With split_gpu_code, that would be about ${split} less, depending on the card.`);
  return [...sentences, "Choose a package to see its files."].join(" ");
}

function drawPicture(view) {
  const picture = byId("picture");
  const box = { left: 0, top: 0, width: picture.clientWidth, height: picture.clientHeight };
  const drawn = parts(view).filter((part) => part.size > 0).sort((a, b) => b.size - a.size);
  picture.replaceChildren(...layOut(drawn, box).map(tile));
}

function drawChoice(cell) {
  const files = cell.packages.flatMap((one) => one.files).filter((file) => ticked.has(file.name));
  const lines = files.map((file) => `    ${JSON.stringify(file.pattern)},\n`);
  const spared = `${bytes(sizeOf(files))}, or ${percent(sizeOf(files), cell.size)} of the download`;
  byId("choice").hidden = files.length === 0;
  byId("saving").textContent = `Excluding these would spare about ${spared}. Write this under [env], and run check:`;
  byId("exclude").textContent = `exclude = [\n${lines.join("")}]`;
}

function draw() {
  const view = shown();
  const split = splitSaving(view.opened?.files ?? view.cell.packages.flatMap((one) => one.files));
  byId("cell").selectedIndex = view.number;
  Object.assign(byId("back"), { href: `#${view.number}`, hidden: !view.opened });
  byId("advice").textContent = advice(view, split);
  byId("kind").textContent = view.opened ? "File" : "Package";
  byId("split").hidden = !split;
  byId("rows").replaceChildren(...parts(view).map((part) => row(part, Boolean(split))));
  drawPicture(view);
  drawChoice(view.cell);
}

byId("explorer").hidden = false;
byId("cell").append(...cells.map((cell) => element("option", {}, cell.name)));
byId("cell").onchange = (event) => (location.hash = event.target.selectedIndex);
addEventListener("hashchange", draw);
addEventListener("resize", () => drawPicture(shown()));
draw();
