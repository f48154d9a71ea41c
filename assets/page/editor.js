// Editing the open dialog: the cursor, the commands that act on it, and the picker. session.js opens and saves.

import { chipsOf, drawConversation } from "./conversation.js";
import { isDoubtful, setAct, setValue, slotKey, trace } from "./labels.js";
import { Picker } from "./picker.js";
import * as prompts from "./prompts.js";

const clamp = (index, length) => Math.max(0, Math.min(index, length - 1));

export class Editor {
  work = null;
  showsState = false;
  #cursor = { turn: 0, chip: 0 };
  #chips = [];

  /** `run(command, at)` is called for clicks, and `onEdit(index)` after the person has edited that turn. */
  constructor(root, vocabulary, { run, onEdit }) {
    this.list = root.querySelector(".tw-turns");
    this.picker = new Picker(root, () => root.focus({ preventScroll: true }));
    Object.assign(this, { vocabulary, run, onEdit });
  }

  commands = {
    up: () => this.moveTo({ turn: this.#cursor.turn - 1, chip: 0 }),
    down: () => this.moveTo({ turn: this.#cursor.turn + 1, chip: 0 }),
    left: () => this.#step(-1),
    right: () => this.#step(1),
    nextDoubt: () => this.#step(1, ({ item }) => isDoubtful(item), { wrap: true }),
    addValue: () => this.#ask("[data-adds=addValue]", prompts.addValue(this.#cursor.turn, this.#context, this.#edit)),
    addAct: () =>
      this.#ask("[data-adds=addAct]", prompts.chooseAct(this.#cursor.turn, null, this.#context, this.#edit)),
    change: () => this.#change(),
    delete: () => this.#delete(),
    withdraw: () => this.#withdraw(),
    undo: () => this.work.undo(),
    redo: () => this.work.redo(),
    toggleState: () => (this.showsState = !this.showsState),
  };

  open(work) {
    this.picker.close();
    this.work = work;
    this.#cursor = { turn: 0, chip: 0 };
    this.list.replaceChildren();
    this.list.scrollTop = 0;
    this.draw();
  }

  draw() {
    if (!this.work) return;
    this.#chips = chipsOf(this.work.turns, this.showsState);
    const turn = clamp(this.#cursor.turn, this.#chips.length);
    this.#cursor = { turn, chip: clamp(this.#cursor.chip, this.#chips[turn].length) };
    drawConversation(this.list, this.work.sheet, this.#chips, this.#cursor, this.run);
  }

  moveTo(cursor) {
    this.#cursor = cursor;
    this.draw();
    this.revealCursor();
  }

  revealCursor() {
    this.list.children[this.#cursor.turn].scrollIntoView({ block: "nearest" });
  }

  get #chip() {
    return this.#chips[this.#cursor.turn][this.#cursor.chip];
  }

  get #context() {
    const { turn } = this.#cursor;
    const { user, system } = this.work.sheet.turns[turn];
    const text = [this.work.sheet.turns[turn - 1]?.system, user, system].join("\n");
    return { vocabulary: this.vocabulary, text, alternatives: this.work.turns[turn].proposal?.alternatives ?? [] };
  }

  #edit = (change) => {
    this.work.edit(change);
    this.onEdit(this.#cursor.turn);
  };

  #step(direction, isWanted = () => true, { wrap = false } = {}) {
    const stops = this.#chips.flatMap((chips, turn) => chips.flatMap((c, chip) => (isWanted(c) ? { turn, chip } : [])));
    if (direction < 0) stops.reverse();
    const isAhead = ({ turn, chip }) => direction * (turn - this.#cursor.turn || chip - this.#cursor.chip) > 0;
    const next = stops.find(isAhead) ?? (wrap ? stops[0] : undefined);
    if (next) this.moveTo(next);
  }

  #ask(selector, prompt) {
    this.moveTo(this.#cursor);
    this.picker.open(this.list.children[this.#cursor.turn].querySelector(selector), prompt);
  }

  #change() {
    const chip = this.#chip;
    if (!chip) return;
    const { turn } = this.#cursor;
    const prompt =
      chip.kind === "act"
        ? prompts.chooseAct(turn, chip.item, this.#context, this.#edit)
        : prompts.changeValue(turn, chip, this.#context, this.#edit);
    this.#ask(".tw-chip[aria-current]", prompt);
  }

  #delete() {
    if (!this.#chip) return;
    const { kind, item } = this.#chip;
    const { turn } = this.#cursor;
    if (kind === "act") this.#edit((turns) => setAct(turns, turn, item, null));
    else this.#edit((turns) => setValue(turns, turn, item, kind === "carried" ? "" : null));
  }

  #withdraw() {
    const { turn } = this.#cursor;
    const { before, after } = trace(this.work.turns)[turn];
    const held = [...before.values()].filter((item) => after.has(slotKey(item)));
    this.#ask("[data-adds=addValue]", prompts.withdrawValue(turn, held, this.#edit));
  }
}
