// Builds and updates the page. A string only ever becomes a text node, never markup.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {(event: any) => unknown} Handler */
/** @typedef {Record<string, string | number | boolean | undefined | Handler>} Props */

/** @type {WeakMap<Node, Record<string, unknown>>} */
const handlersOf = new WeakMap();

/** @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child instanceof Node) return [child];
  return child || child === 0 ? [document.createTextNode(`${child}`)] : [];
}

/** @template {Element} T @param {T} element @param {Props} props @param {Children} children */
function fill(element, props, children) {
  /** @type {Record<string, unknown>} */
  const handlers = {};
  for (const [name, value] of Object.entries(props)) {
    if (value === undefined || value === false) continue;
    if (name.startsWith('on')) handlers[name] = value;
    else element.setAttribute(name, value === true ? '' : `${value}`);
  }
  handlersOf.set(Object.assign(element, handlers), handlers);
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Props} [props] @param {Children} children
 */
export const h = (tag, props = {}, ...children) =>
  fill(document.createElement(tag), props, children);

/** @param {string} tag @param {Props} [props] @param {Children} children */
export const svg = (tag, props = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), props, children);

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute('data-key') : null);

/** @param {Node} old @param {Node} fresh */
function adopt(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== 'aria-busy') old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const handlers = handlersOf.get(fresh) ?? {};
  for (const name in handlersOf.get(old)) Object.assign(old, { [name]: null });
  handlersOf.set(Object.assign(old, handlers), handlers);
  patch(old, [...fresh.childNodes]);
}

/**
 * Makes `parent` hold what `children` show. It keeps the nodes that are there where it can, and so
 * the focus, the selection and the scroll position. Nodes are paired by `data-key`, or else in
 * order. A node that somebody holds on to, such as a field, does not belong in `children`.
 * @param {Element} parent @param {Children} children
 */
export function patch(parent, ...children) {
  /** @param {Node} node */
  const kindOf = (node) => `${node.nodeName} ${keyOf(node)}`;
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const kind = kindOf(node);
    if (!spare.get(kind)?.push(node)) spare.set(kind, [node]);
  }
  const wanted = nodesOf(children).map((fresh) => {
    const old = spare.get(kindOf(fresh))?.pop();
    if (old) adopt(old, fresh);
    return old ?? fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Puts these very nodes in `parent`.
 * @param {Element} parent @param {Children} children
 */
export const mount = (parent, ...children) => parent.replaceChildren(...nodesOf(children));
