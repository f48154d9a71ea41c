// Makes the page show a new tree of nodes from the server, in place, so that focus, scrolling and typing survive.

const SVG = "http://www.w3.org/2000/svg";
// A node is reused only for one with the same tag and the same values of these.
const IDENTITY = ["name", "data-action", "data-with", "data-key"];

const isSame = (old, node) =>
  typeof node === "string"
    ? old.nodeType === Node.TEXT_NODE
    : old.localName === node.tag &&
      IDENTITY.every((name) => old.getAttribute(name) === (node.attributes[name] ?? null));

function create(parent, node) {
  if (typeof node === "string") return document.createTextNode(node);
  const isDrawing = node.tag === "svg" || parent.namespaceURI === SVG;
  return isDrawing ? document.createElementNS(SVG, node.tag) : document.createElement(node.tag);
}

function update(old, node) {
  if (typeof node === "string") {
    if (old.data !== node) old.data = node;
    return;
  }
  for (const name of old.getAttributeNames()) {
    // The person opens and closes a <details>, and the server does not know.
    if (!(name in node.attributes) && name !== "open") old.removeAttribute(name);
  }
  for (const [name, value] of Object.entries(node.attributes)) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, node.children);
}

export function patch(parent, nodes) {
  nodes.forEach((node, index) => {
    let place = parent.childNodes[index] ?? null;
    let old = place;
    while (old && !isSame(old, node)) old = old.nextSibling;
    // Moving a node would take the focus from it, so those in its way go instead.
    while (old && place !== old) {
      place.remove();
      place = parent.childNodes[index];
    }
    const shown = old ?? create(parent, node);
    update(shown, node);
    if (old) return;
    parent.insertBefore(shown, place);
    if (parent.isConnected) (shown.autofocus ? shown : shown.querySelector?.("[autofocus]"))?.focus();
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}
