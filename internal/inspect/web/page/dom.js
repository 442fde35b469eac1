// Builds the page from elements and text nodes. No text is ever parsed as markup.

export const byId = (id) => document.getElementById(id);

// Takes nested lists, and leaves out what a false condition gave.
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

// Changes only what differs, so that a refresh keeps the focus, the selection and the scroll positions.
export function show(parent, ...children) {
  patchChildren(parent, html('div', {}, children));
}

function patchChildren(parent, wanted) {
  const have = [...parent.childNodes];
  const want = [...wanted.childNodes];
  want.forEach((node, i) => (i < have.length ? patch(have[i], node) : parent.append(node)));
  have.slice(want.length).forEach((node) => node.remove());
}

function patch(node, wanted) {
  if (node.nodeName !== wanted.nodeName) {
    node.replaceWith(wanted);
  } else if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
  } else {
    for (const name of node.getAttributeNames()) {
      if (!wanted.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    patchChildren(node, wanted);
  }
}

// A state has a mark of its own as well as a colour.
export const badge = (level, label) => html('span', { class: `badge ${level}` }, label);

export const tableLink = (name) => html('a', { class: 'name', href: `#table=${encodeURIComponent(name)}` }, name);
