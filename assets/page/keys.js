// The keyboard: one table gives both the bindings and the cheat sheet.

import { el } from "./dom.js";
import { isComposing } from "./picker.js";

const BINDINGS = [
  { command: "save", keys: ["Enter"], does: "Save and open the next dialog" },
  { command: "skip", keys: ["s"], does: "Skip this dialog" },
  { command: "back", keys: ["b"], does: "Reopen the dialog just saved" },
  { command: "down", keys: ["ArrowDown", "j"], does: "Next turn", repeats: true },
  { command: "up", keys: ["ArrowUp", "k"], does: "Previous turn", repeats: true },
  { command: "right", keys: ["ArrowRight", "l"], does: "Next chip", repeats: true },
  { command: "left", keys: ["ArrowLeft", "h"], does: "Previous chip", repeats: true },
  { command: "nextDoubt", keys: ["n"], does: "Next doubtful chip" },
  { command: "addValue", keys: ["v"], does: "Add a value" },
  { command: "addAct", keys: ["a"], does: "Add an act" },
  { command: "change", keys: ["c"], does: "Change the chip, or see its alternatives" },
  { command: "delete", keys: ["x", "Delete", "Backspace"], does: "Delete the chip" },
  { command: "withdraw", keys: ["w"], does: "Withdraw a value from the state" },
  { command: "toggleState", keys: ["f"], does: "Show or hide the full state" },
  { command: "undo", keys: ["u", "Ctrl+z"], does: "Undo" },
  { command: "redo", keys: ["r", "Ctrl+y"], does: "Redo" },
  { command: "help", keys: ["?"], does: "Show these keys" },
];
const GLYPHS = { ArrowDown: "↓", ArrowUp: "↑", ArrowRight: "→", ArrowLeft: "←" };

function nameOf(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (!event.ctrlKey && !event.metaKey) return key;
  return key === "z" && event.shiftKey ? "Ctrl+y" : `Ctrl+${key}`;
}

export function listenForKeys(root, run) {
  document.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.altKey || isComposing(event) || !root.offsetParent) return;
    if (event.target.closest("input, textarea, select, [contenteditable], dialog")) return;
    if (event.key === "Enter" && event.target.closest("button, a")) return;
    const binding = BINDINGS.find(({ keys }) => keys.includes(nameOf(event)));
    if (!binding) return;
    event.preventDefault();
    // A held Enter would otherwise accept one unread dialog after another.
    if (binding.repeats || !event.repeat) run(binding.command);
  });
}

export function cheatSheet() {
  const caps = (keys) => keys.map((key) => el("kbd", {}, GLYPHS[key] ?? key));
  return BINDINGS.flatMap(({ keys, does }) => [el("dt", {}, caps(keys)), el("dd", {}, does)]);
}
