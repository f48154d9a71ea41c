// Editing the open dialog: the cursor, the commands that act on it, and the picker. session.js opens and saves.

import { chipKey, chipsOf, Numbering } from "./chips.js";
import { drawConversation } from "./conversation.js";
import { accept, isDoubtful, itemsOf, setAct, setValue, slotKey, trace, without } from "./labels.js";
import { Picker } from "./picker.js";
import * as prompts from "./prompts.js";
import { contextOf } from "./turn_context.js";

const clamp = (index, length) => Math.max(0, Math.min(index, length - 1));

export class Editor {
  work = null;
  showsState = false;
  #cursor = { turn: 0, chip: 0 };
  // For each turn, the chips that the cursor visits; and the current turn's, offers included.
  #chips = [];
  #numbered = [];
  #numbering = new Numbering();

  /** Clicks call `run(command, at, argument)`. It calls `onEdit(index)` after an edit, and `onUndo` after an undo or a redo. */
  constructor(root, vocabulary, { run, onEdit, onUndo }) {
    this.list = root.querySelector(".tw-turns");
    this.picker = new Picker(root, () => root.focus({ preventScroll: true }));
    Object.assign(this, { vocabulary, run, onEdit, onUndo });
    this.list.addEventListener("mouseup", ({ button }) => button === 0 && this.#selection && run("addValue"));
  }

  commands = {
    up: () => this.moveTo({ turn: this.turn - 1 }),
    down: () => this.moveTo({ turn: this.turn + 1 }),
    first: () => this.moveTo({ turn: 0 }),
    last: () => this.moveTo({ turn: Infinity }),
    pageUp: () => this.moveTo({ turn: this.turn - 5 }),
    pageDown: () => this.moveTo({ turn: this.turn + 5 }),
    left: () => this.#step(-1),
    right: () => this.#step(1),
    nextDoubt: () => this.#toDoubt(1),
    previousDoubt: () => this.#toDoubt(-1),
    accept: () => this.#accept(),
    toggle: (number) => this.#toggle(this.#numbered.find((chip) => chip.number === number)),
    addValue: () => this.#addValue(),
    addAct: () => this.#ask("[data-adds=addAct]", prompts.chooseAct(this.turn, null, this.#context, this.#edit)),
    change: () => this.#change(),
    delete: () => this.#toggle(this.#chip),
    withdraw: () => this.#withdraw(),
    undo: () => this.#showUndone(this.work.undo()),
    redo: () => this.#showUndone(this.work.redo()),
    clearRemoved: () => this.#edit((turns) => without(turns, this.#isRemoved)),
    toggleState: () => (this.showsState = !this.showsState),
  };

  get turn() {
    return this.#cursor.turn;
  }

  get doubts() {
    return this.#chips.flat().filter(({ item }) => isDoubtful(item)).length;
  }

  /** How many of the labels are of names that were removed from the schema. */
  get removed() {
    return this.#chips.flat().filter(({ kind, isRemoved }) => isRemoved && kind !== "carried").length;
  }

  open(work) {
    this.picker.close();
    this.work = work;
    this.#cursor = { turn: 0, chip: 0 };
    this.#numbering = new Numbering();
    this.list.replaceChildren();
    this.list.scrollTop = 0;
    this.draw();
  }

  /** `wanted` is a chip that the cursor should go to, if its turn still has it. */
  draw(wanted) {
    if (!this.work) return;
    const turn = clamp(this.turn, this.work.turns.length);
    this.vocabulary.lookUp(itemsOf(this.work.turns));
    const marked = (chip) => (this.#isRemoved(chip.item) ? { ...chip, isRemoved: true } : chip);
    const all = chipsOf(this.work.turns, this.showsState, turn, this.#numbering).map((chips) => chips.map(marked));
    this.#numbered = all[turn];
    this.#chips = all.with(
      turn,
      all[turn].filter(({ isOffer }) => !isOffer),
    );
    const found = wanted ? this.#chips[turn].findIndex((chip) => chipKey(chip) === chipKey(wanted)) : -1;
    this.#cursor = { turn, chip: found < 0 ? clamp(this.#cursor.chip, this.#chips[turn].length) : found };
    drawConversation(this.list, this.work.task, all, { turn, chip: this.#chip }, this.run);
  }

  /** Go to a turn, and to one of its chips or else its first. */
  moveTo({ turn, chip }) {
    this.#cursor = { turn, chip: 0 };
    this.draw(chip);
    this.revealCursor();
  }

  revealCursor() {
    this.list.children[this.turn].scrollIntoView({ block: "nearest" });
  }

  get #chip() {
    return this.#chips[this.turn][this.#cursor.chip];
  }

  get #context() {
    // A model's spelling of a value is not the project's until a person has stored or chosen it.
    const { turns, task } = this.work;
    const proposed = new Set(turns.flatMap(({ proposal }) => proposal?.changes ?? []).map(({ value }) => value));
    this.vocabulary.add([
      ...task.mentioned,
      ...itemsOf(turns).filter(({ mine, value }) => mine || !proposed.has(value)),
    ]);
    return contextOf(this.work, this.turn, this.vocabulary);
  }

  /** The words that are selected within one message, or null. */
  get #selection() {
    const selection = getSelection();
    if (selection.isCollapsed) return null;
    const range = selection.getRangeAt(0).cloneRange();
    const bubble = range.startContainer.parentElement?.closest(".tw-bubble");
    if (!bubble || !this.list.contains(bubble) || bubble.querySelector("i")) return null;
    if (!bubble.contains(range.endContainer)) {
      // A triple click, or a drag past the end, reaches into what follows. Another message means something to copy.
      if (range.cloneContents().querySelectorAll(".tw-bubble").length > 1) return null;
      range.setEnd(bubble, bubble.childNodes.length);
    }
    const text = range.toString().trim();
    const turn = [...this.list.children].indexOf(bubble.closest(".tw-turn"));
    return text ? { text, turn, bubble, isAnswer: Boolean(bubble.closest(".tw-system")) } : null;
  }

  #isRemoved = (item) => Boolean(this.vocabulary.meaning(item)?.isRemoved);

  #edit = (change) => {
    const had = new Set(this.#chips[this.turn].map(chipKey));
    this.work.edit(change, this.turn);
    this.draw();
    const added = this.#chips[this.turn].find((chip) => chip.kind !== "carried" && !had.has(chipKey(chip)));
    if (added) this.draw(added);
    this.onEdit(this.turn);
  };

  #showUndone(turn) {
    if (turn !== undefined && turn !== this.turn) this.moveTo({ turn });
    this.onUndo();
  }

  #step(direction, isWanted = () => true, { wrap = false } = {}) {
    const stops = this.#chips.flatMap((chips, turn) => chips.flatMap((c, at) => (isWanted(c) ? { turn, at } : [])));
    if (direction < 0) stops.reverse();
    const isAhead = ({ turn, at }) => direction * (turn - this.turn || at - this.#cursor.chip) > 0;
    const next = stops.find(isAhead) ?? (wrap ? stops[0] : undefined);
    if (next) this.moveTo({ turn: next.turn, chip: this.#chips[next.turn][next.at] });
  }

  #toDoubt(direction) {
    this.#step(direction, ({ item }) => isDoubtful(item), { wrap: true });
  }

  #ask(selector, prompt) {
    this.revealCursor();
    this.picker.open(this.list.children[this.turn].querySelector(selector), prompt);
  }

  #accept() {
    const chip = this.#chip;
    if (chip && isDoubtful(chip.item)) this.#edit((turns) => accept(turns, this.turn, chip.item));
    this.#toDoubt(1);
  }

  #addValue() {
    const selected = this.#selection;
    if (!selected) return this.#ask("[data-adds=addValue]", prompts.addValue(this.turn, this.#context, this.#edit));
    this.moveTo({ turn: selected.turn });
    this.picker.open(selected.bubble, prompts.placeWords(this.turn, selected, this.#context, this.#edit));
  }

  #change() {
    const chip = this.#chip;
    if (!chip) return;
    const prompt =
      chip.kind === "act"
        ? prompts.chooseAct(this.turn, chip.item, this.#context, this.#edit)
        : prompts.changeValue(this.turn, chip, this.#context, this.#edit);
    this.#ask(".tw-chip[aria-current]", prompt);
  }

  /** Add an offer, or delete a chip. */
  #toggle(chip) {
    if (!chip) return;
    const { kind, item, isOffer } = chip;
    if (kind === "act") this.#edit((turns) => setAct(turns, this.turn, isOffer ? null : item, isOffer ? item : null));
    else if (isOffer) this.#edit((turns) => setValue(turns, this.turn, item, item.value));
    else this.#edit((turns) => setValue(turns, this.turn, item, kind === "carried" ? "" : null));
  }

  #withdraw() {
    const { before, after } = trace(this.work.turns)[this.turn];
    const held = [...before.values()].filter((item) => after.has(slotKey(item)));
    this.#ask("[data-adds=addValue]", prompts.withdrawValue(this.turn, held.reverse(), this.#edit));
  }
}
