// A combobox that opens under a chip. It knows nothing of labels: `options(query)` says what to offer.

import { classes, el } from "../ui/dom.js";

// A slot may have thousands of options, so their rows are made as the list is scrolled.
const ROWS_AT_ONCE = 50;

// Safari ends a composition before it sends the Enter that confirmed it, but marks that key with code 229.
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

export class Picker {
  #node = null;
  #search = null;

  constructor(host, onClose) {
    this.host = host;
    this.onClose = onClose;
  }

  get isOpen() {
    return this.#node !== null;
  }

  /** `copies` is text whose selection the picker has taken away, so that Ctrl+C still gives it. */
  open(anchor, { title, hint, text = "", copies, options, choose }) {
    this.close();
    let offered = [];
    let active = 0;
    const list = el("ul", { role: "listbox", id: "tw-options", "aria-label": title });
    const input = el("input", {
      type: "text",
      role: "combobox",
      dir: "auto",
      autocomplete: "off",
      spellcheck: "false",
      "aria-label": title,
      "aria-expanded": "true",
      "aria-controls": list.id,
    });
    const footnote = el("small");
    const take = (option) => {
      if (option.fill) {
        input.value = option.fill;
        search();
      } else {
        this.close();
        choose(option.choice);
      }
    };
    const extend = (end) => {
      const start = list.children.length;
      list.append(
        ...offered.slice(start, end).map((option, at) => row(option, start + at, start + at === active, take)),
      );
    };
    const draw = () => {
      list.replaceChildren();
      extend(active + ROWS_AT_ONCE);
      input.setAttribute("aria-activedescendant", `tw-option-${active}`);
      footnote.textContent = offered[active]?.description || hint;
      list.children[active]?.scrollIntoView({ block: "nearest" });
    };
    const search = () => {
      offered = options(input.value);
      active = 0;
      draw();
    };
    this.#search = () => active === 0 && input.value && search();
    list.addEventListener("scroll", () => {
      if (list.scrollTop + 2 * list.clientHeight > list.scrollHeight) extend(list.children.length + ROWS_AT_ONCE);
    });
    const move = (step) => {
      active = (active + step + offered.length) % (offered.length || 1);
      draw();
    };
    const keys = {
      ArrowDown: () => move(1),
      ArrowUp: () => move(-1),
      Enter: () => offered[active] && take(offered[active]),
      Tab: ({ shiftKey }) => move(shiftKey ? -1 : 1),
      Escape: () => this.close(),
    };
    input.addEventListener("input", search);
    input.addEventListener("keydown", (event) => {
      if (isComposing(event) || !keys[event.key]) return;
      event.preventDefault();
      keys[event.key](event);
    });
    input.addEventListener("copy", (event) => {
      if (!copies || input.value) return;
      event.clipboardData.setData("text/plain", copies);
      event.preventDefault();
    });
    // Switching to another window, say to copy a value, also blurs the input.
    input.addEventListener("blur", () => document.hasFocus() && this.close({ refocus: false }));

    const keepFocus = (event) => event.target !== input && event.preventDefault();
    this.#node = el(
      "div",
      { class: "tw-picker", mousedown: keepFocus },
      el("strong", {}, title),
      input,
      list,
      footnote,
    );
    this.host.append(this.#node);
    input.value = text;
    search();
    place(this.#node, anchor);
    input.focus({ preventScroll: true });
    input.select();
  }

  /** Ask for the options again, unless the person has begun to choose among them. */
  refresh() {
    if (this.isOpen) this.#search();
  }

  close({ refocus = true } = {}) {
    const node = this.#node;
    if (!node) return;
    this.#node = null;
    node.remove();
    if (refocus) this.onClose();
  }
}

function row(option, index, isActive, take) {
  return el(
    "li",
    {
      role: "option",
      id: `tw-option-${index}`,
      class: classes(option.isAction && "tw-action"),
      "aria-selected": String(isActive),
      click: () => take(option),
    },
    el(
      "span",
      {},
      option.names.flatMap((name, at) => [at > 0 && " · ", el("bdi", {}, name)]),
    ),
    el("small", {}, option.note),
  );
}

function place(node, anchor) {
  const gap = 6;
  const box = anchor.getBoundingClientRect();
  const below = innerHeight - box.bottom;
  node.style.left = `${Math.max(gap, Math.min(box.left, innerWidth - node.offsetWidth - 4 * gap))}px`;
  node.style.maxHeight = `${Math.max(below, box.top) - 2 * gap}px`;
  if (below >= box.top) node.style.top = `${box.bottom + gap}px`;
  else node.style.bottom = `${innerHeight - box.top + gap}px`;
}
