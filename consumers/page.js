// SPDX-License-Identifier: Apache-2.0
import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";
import { asPage, decoded, loadBundle } from "./comic-bundle.js";

const COLOURS = { text: "#d55e00", sfx: "#009e73", panel: "#0072b2" };
const THUMBNAIL = 220;
const byId = (id) => document.getElementById(id);
let bundle, picture;
let queue = Promise.resolve();

function element(tag, parent, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

function say(text, failed = false) {
  Object.assign(byId("status"), { textContent: text, className: failed ? "failed" : "" });
}

// One job at a time, since a session can't run two.
function later(job) {
  queue = queue.then(job).catch((error) => say(error.message ?? String(error), true));
}

function showCrop(image, region, number, gallery, colour) {
  const [x0, y0, x1, y1] = region.crop;
  const [left, width] = [x0, x1 - x0].map((x) => `${(100 * x) / image.width}%`);
  const [top, height] = [y0, y1 - y0].map((y) => `${(100 * y) / image.height}%`);
  const outline = element("div", byId("page"));
  outline.classList.toggle("panel", region.label === "panel"); // any other's number would hide its lettering
  Object.assign(outline.style, { left, top, width, height }).setProperty("--colour", colour);
  element("span", outline, number);

  const figure = element("figure", gallery);
  figure.dataset.region = JSON.stringify(region);
  element("figcaption", figure, number);
  const scale = Math.min(1, THUMBNAIL / Math.max(x1 - x0, y1 - y0));
  const canvas = element("canvas", figure);
  [canvas.width, canvas.height] = [x1 - x0, y1 - y0].map((side) => Math.ceil(side * scale));
  canvas.getContext("2d").drawImage(image, x0, y0, x1 - x0, y1 - y0, 0, 0, canvas.width, canvas.height);
}

async function takeApart() {
  if (!bundle) throw new Error("There is no comic.onnx beside this page. Put one there, or drop one here.");
  if (!picture) return say("Ready.");
  const file = picture;
  URL.revokeObjectURL(byId("page").querySelector("img")?.src);
  for (const id of ["page", "crops"]) byId(id).replaceChildren();
  say(`Looking at ${file.name}…`);
  const image = await decoded(file).catch(() => {
    throw new Error(`${file.name} isn't an image that this browser can read.`);
  });
  const started = performance.now();
  const regions = await bundle.regions(asPage(image), byId("rtl").checked);
  const milliseconds = Math.round(performance.now() - started);
  Object.assign(element("img", byId("page")), { src: URL.createObjectURL(file), alt: file.name });
  for (const label of bundle.labels) {
    const own = regions.filter((region) => region.label === label);
    if (!own.length) continue;
    const colour = COLOURS[label] ?? "#a4457a";
    const section = element("section", byId("crops"));
    section.style.setProperty("--colour", colour);
    element("h2", section, own[0].order < 0 ? `${label}, in no order` : label);
    const gallery = element("div", section);
    own.forEach((region, place) => showCrop(image, region, place + 1, gallery, colour));
  }
  image.close();
  say(`${file.name}: ${regions.length} crops in ${milliseconds} ms.`);
}

async function load(file) {
  say("Loading the bundle…");
  bundle = await loadBundle(ort, await file.arrayBuffer());
}

function take(files) {
  later(async () => {
    for (const file of files) {
      if (/\.onnx$/i.test(file.name)) await load(file);
      else picture = file;
    }
    await takeApart();
  });
}

addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  take([...event.dataTransfer.files]);
});
for (const id of ["image", "bundle"]) byId(id).addEventListener("change", (event) => take([...event.target.files]));
byId("rtl").addEventListener("change", () => take([]));
later(async () => {
  const response = await fetch("comic.onnx");
  if (response.ok) await load(response);
  await takeApart();
});
