// What the other scripts share. Users' text only ever becomes text nodes.

const $ = (id) => document.getElementById(id);
const about = JSON.parse($("about").textContent);
const STATUSES = [
  "baseline", "improved", "simplified", "advanced", "unchanged", "regressed", "build_error",
  "validation_error", "runtime_error", "timeout", "rejected", "repeated", "interrupted", "unjudged",
];

// All that the reader has chosen. A reload, or a return to the page, brings it back.
const view = {
  axis: about.seconds < 120 ? "trial" : "at", // times are whole seconds
  zoom: null,
  attempts: null, // whether the tree shows them; until the reader chooses, it does if they fit
  treeLeft: null, // how far the tree is scrolled; null keeps to its newest end
  search: "",
  deep: false,
  order: "newest",
  statuses: [],
  tops: {}, // for each list, the key of its page's first item
  trial: null,
  forwards: false, // whether the open trial was reached from the chart or a table, which run oldest first
  lines: 0, // of the open diff
  ...history.state?.view,
};

let trials = []; // by number, ascending
const trialsByNumber = new Map();

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const digits = (number) => number.toLocaleString("en");
const badge = (status) => html("span", { class: "status", "data-status": status }, status);

// What sets a trial apart from one that was simply judged against the head.
function originOf({ parent, behind, merges, carried, repeats }) {
  return [
    behind && `Judged against trial ${parent}, which was not the head.`,
    merges !== undefined && `${carried ? "The referee" : "An agent"} merged trial ${merges} onto trial ${parent}.`,
    repeats !== undefined && `The same code as trial ${repeats}.`,
  ].filter(Boolean).join(" ");
}

function statusesOf(some) {
  const present = new Set(some.map((trial) => trial.status));
  return [...new Set([...STATUSES.filter((status) => present.has(status)), ...present])];
}

const packsOf = (shelf) => [...document.querySelectorAll(`script[data-shelf=${shelf}]`)];

// A pack's [key, item] pairs.
async function unpack(pack) {
  const text = atob(pack.textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const inflater = new DecompressionStream("deflate");
  const items = await new Response(new Response(bytes).body.pipeThrough(inflater)).json();
  return pack.dataset.keys.split(" ").map((key, i) => [Number(key), items[i]]);
}

async function unpackAll(shelf) {
  const pairs = (await Promise.all(packsOf(shelf).map(unpack))).flat();
  return pairs.sort((a, b) => a[0] - b[0]).map(([key, item]) => ({ key, ...item }));
}

// Undefined if the page had no room for it.
async function unpackOne(shelf, key) {
  const pack = packsOf(shelf).find((each) => ` ${each.dataset.keys} `.includes(` ${key} `));
  return pack && new Map(await unpack(pack)).get(key);
}
