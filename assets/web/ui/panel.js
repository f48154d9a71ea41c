// Shows a tree of nodes from studio/web/ui/nodes.py.

import { el } from "./dom.js";
import { withLocalTimes } from "./times.js";

export const build = (node) =>
  typeof node === "string" ? node : el(node.tag, node.attributes, node.children.map(build));

export function mount({ element, props }) {
  element.querySelector(".tw-panel").replaceChildren(...props.value.map(withLocalTimes).map(build));
}
