// Writing to the page. Text goes in as text and never as markup, since names and units are other people's.

const TOAST_MS = 4000;
let toastTimer;

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Leaves unchanged text alone, which keeps it selected. */
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function figure(id, main, aside = "") {
  $(id).replaceChildren(main, " ", element("small", {}, aside));
}

export function fill(id, share) {
  $(id).style.width = `${100 * Math.min(1, share || 0)}%`;
}

export function stateLabel(node, state, text = state) {
  node.classList.add("state");
  node.dataset.state = state;
  write(node, text);
}

/** One child for each item. Children are reused, so that focus and a half-made click survive an update. */
export function list(parent, items, make, paint) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  items.forEach((item, index) => paint(parent.children[index] ?? parent.appendChild(make()), item));
}

export const row = (cells) => element("tr", {}, ...Array.from({ length: cells }, () => element("td")));

export function writeCells(tr, texts, first = 0) {
  texts.forEach((text, index) => write(tr.cells[first + index], text));
}

export function show(id) {
  for (const view of document.querySelectorAll(".view")) view.hidden = view.id !== id;
}

export function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), TOAST_MS);
}

export const refresh = () => dispatchEvent(new Event("refresh"));

/** Do what the user asked for, and say how it went. */
export async function act(action) {
  try {
    toast(await action());
  } catch (error) {
    toast(`That failed: ${error.message}`);
  }
  refresh();
}

export const link = (fleet, sensor) => `#${fleet}${sensor ? `/${sensor}` : ""}`;
export const deviceLink = (agent, fleet, sensor) => `#@${agent}${sensor ? `/${fleet}/${sensor}` : ""}`;
