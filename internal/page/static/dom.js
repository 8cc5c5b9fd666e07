// Builds elements, and patches the page to match them. Strings only ever become text nodes.

const svgTags = new Set(["svg", "path"]);

// h makes an element. Attributes and children that are false, null or undefined are left out.
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = svgTags.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (present(value)) set(element, key, value);
  }
  element.append(...flatten(children));
  return element;
}

export const pill = ([text, tone]) => h(`span.pill.${tone}`, null, text);

export function card(id, title, aside, ...body) {
  const heading = h("div.heading", null, h("h2", null, title), aside && h("span.dim", null, aside));
  return h("section", { id, "data-key": id }, heading, body);
}

// table takes a text or a cell for each title.
export function table(id, titles, ...rows) {
  const head = h("tr", null, titles.map((title) => (title instanceof Node ? title : h("th", null, title))));
  return h("div.scroll", { id, "data-key": id }, h("table", null, head, rows));
}

// some draws the first items of a list that may be very long, or that the server has cut already. drawRest gets the
// number left out.
export function some(list, limit, draw, drawRest, total = list.length) {
  const shown = list.slice(0, limit);
  return [shown.map(draw), total > shown.length && drawRest(total - shown.length)];
}

const present = (value) => value !== false && value !== null && value !== undefined;
const flatten = (children) => children.flat(Infinity).filter(present);

function set(element, key, value) {
  // The content security policy forbids the style attribute, but not the style object.
  if (key === "style") element.style.cssText = value;
  else element.setAttribute(key, value);
}

// patch gives parent these children. It touches only what differs, which keeps focus, scroll
// position and selected text. A child with data-key is matched by that key, the others in order.
export function patch(parent, ...children) {
  const keyOf = (node) => node.dataset?.key;
  const wanted = flatten(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const keyed = new Map([...parent.childNodes].map((node) => [keyOf(node), node]));
  const loose = [...parent.childNodes].filter((node) => !keyOf(node));
  const nodes = wanted.map((fresh) => {
    const old = keyOf(fresh) ? keyed.get(keyOf(fresh)) : loose.shift();
    return old?.nodeName === fresh.nodeName ? update(old, fresh) : fresh;
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return old;
  if (old instanceof Text) {
    old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) set(old, name, value);
  patch(old, [...fresh.childNodes]);
  return old;
}
