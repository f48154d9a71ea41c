// The keyboard: one table gives both the bindings and the cheat sheet.

import { el } from "../ui/dom.js";
import { isComposing } from "./picker.js";

const DIGITS = [..."1234567890"];
const GROUPS = {
  Dialog: [
    { command: "save", keys: ["Enter"], does: "Save, and open the next" },
    { command: "skip", keys: ["s"], does: "Skip" },
    { command: "flag", keys: ["!"], does: "Flag with a comment" },
    { command: "back", keys: ["b"], does: "Reopen the dialog just left" },
    { command: "history", keys: ["Shift+h"], caps: ["⇧H"], does: "Open its history" },
  ],
  Move: [
    { command: "down", keys: ["ArrowDown", "j"], does: "Next turn", repeats: true },
    { command: "up", keys: ["ArrowUp", "k"], does: "Previous turn", repeats: true },
    { command: "right", keys: ["ArrowRight", "l"], does: "Next chip", repeats: true },
    { command: "left", keys: ["ArrowLeft", "h"], does: "Previous chip", repeats: true },
    { command: "nextDoubt", keys: ["n"], does: "Next doubt" },
    { command: "previousDoubt", keys: ["p"], does: "Previous doubt" },
    { command: "pageDown", keys: ["PageDown"], does: "Five turns on", repeats: true },
    { command: "pageUp", keys: ["PageUp"], does: "Five turns back", repeats: true },
    { command: "first", keys: ["Home"], does: "First turn" },
    { command: "last", keys: ["End"], does: "Last turn" },
  ],
  Edit: [
    { command: "toggle", keys: DIGITS, caps: ["1…9", "0"], does: "Switch the numbered chip off or on" },
    { command: "accept", keys: [" ", "y"], does: "Accept a doubtful chip, and go to the next" },
    { command: "addValue", keys: ["v"], does: "Add a value. Selecting words does too.", layer: "state" },
    { command: "addAct", keys: ["a"], does: "Add an act", layer: "acts" },
    { command: "addIntent", keys: ["i"], does: "Add an intent", layer: "intents" },
    { command: "addLabel", keys: ["d"], does: "Label the whole dialog", layer: "labels" },
    { command: "change", keys: ["c"], does: "Change the chip, or see its alternatives" },
    { command: "delete", keys: ["x", "Delete", "Backspace"], caps: ["x", "Del"], does: "Delete the chip" },
    { command: "withdraw", keys: ["w"], does: "Withdraw a value from the state", layer: "state" },
    { command: "undo", keys: ["u", "Ctrl+z"], does: "Undo" },
    { command: "redo", keys: ["r", "Ctrl+y"], does: "Redo" },
  ],
  Show: [
    { command: "toggleState", keys: ["f"], does: "The full state", layer: "state" },
    { command: "guidelines", keys: ["g"], does: "The guidelines" },
    { command: "help", keys: ["?"], does: "These keys" },
  ],
};
// Enter and Space belong to these. The Label tab's own button has nothing to do once it is chosen.
const PRESSABLE = "button:not([role=tab][aria-selected=true]), a, summary";
const BINDINGS = Object.values(GROUPS).flat();
const GLYPHS = { ArrowDown: "↓", ArrowUp: "↑", ArrowRight: "→", ArrowLeft: "←", " ": "Space" };

/** A layout with no Latin letters, or with digits only under Shift, goes by where the key is. */
function plainKey({ key, code, shiftKey }) {
  const [, letter, digit] = code.match(/^Key(.)$|^Digit(.)$/) ?? [];
  if (digit && !shiftKey && key !== "!") return digit;
  if (letter && /^[^\p{ASCII}]/u.test(key)) return letter.toLowerCase();
  return key === "؟" ? "?" : key.length === 1 ? key.toLowerCase() : key;
}

function nameOf(event) {
  const key = plainKey(event);
  if (event.ctrlKey || event.metaKey) return key === "z" && event.shiftKey ? "Ctrl+y" : `Ctrl+${key}`;
  return event.shiftKey && /^[a-z]$/.test(key) ? `Shift+${key}` : key;
}

export function listenForKeys(root, run) {
  document.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.altKey || isComposing(event) || !root.offsetParent) return;
    if (event.target.closest("input, textarea, select, [contenteditable], dialog")) return;
    if (["Enter", " "].includes(event.key) && event.target.closest(PRESSABLE)) return;
    const name = nameOf(event);
    const binding = BINDINGS.find(({ keys }) => keys.includes(name));
    if (!binding) return;
    event.preventDefault();
    // A held Enter would otherwise accept one unread dialog after another.
    if (binding.repeats || !event.repeat) run(binding.command, undefined, DIGITS.indexOf(name) + 1);
  });
}

export function cheatSheet() {
  const line = ({ keys, caps = keys, does, layer }) => [
    el(
      "dt",
      { "data-layer": layer },
      caps.map((key) => el("kbd", {}, GLYPHS[key] ?? key)),
    ),
    el("dd", { "data-layer": layer }, does),
  ];
  return Object.entries(GROUPS).map(([title, bindings]) =>
    el("section", {}, el("h3", {}, title), el("dl", {}, bindings.flatMap(line))),
  );
}
