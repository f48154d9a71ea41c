// Shows a tree of nodes from studio/page/panel.py.

import { el } from "./dom.js";
import { withLocalTimes } from "./times.js";

export const build = (node) =>
  typeof node === "string" ? node : el(node.tag, node.attributes, node.children.map(build));

export function mount({ element, props, watch, trigger }) {
  const root = element.querySelector(".tw-panel");
  const show = () => root.replaceChildren(...(props.value ?? []).map(withLocalTimes).map(build));
  root.addEventListener("click", (event) => {
    const button = event.target.closest("[data-submit]");
    if (button) {
      // Its row is about to go, and the second half of a double click would land on the next one's button.
      if (event.detail < 2) trigger("submit", { subject: button.dataset.submit });
      return;
    }
    const row = event.target.closest("[data-dialog]");
    if (!row) return;
    window.dispatchEvent(new CustomEvent("turnwise:open", { detail: { ...row.dataset } }));
    trigger("select");
  });
  watch("value", show);
  show();
}
