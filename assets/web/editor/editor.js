// Editing the open dialog: the cursor, the commands that act on it, and the picker. session.js opens and saves.

import { chipKey, chipsOf, isOwn, Numbering } from "./chips.js";
import { drawConversation } from "./conversation.js";
import { accept, isDoubtful, itemsOf, layerOf, setItem, setValue, slotKey, trace, without } from "./labels.js";
import { Picker } from "./picker.js";
import * as prompts from "./prompts.js";
import { contextOf } from "./turn_context.js";

const clamp = (index, length) => Math.max(0, Math.min(index, length - 1));

export class Editor {
  work = null;
  showsState = false;
  #cursor = { turn: 0, chip: 0 };
  // The turn that it is on, or was on before it went to the labels of the whole dialog.
  #lastRead = 0;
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
    up: () => this.moveTo({ turn: this.turn === this.#lastRead ? this.turn - 1 : this.#lastRead }),
    down: () => this.moveTo({ turn: this.#lastRead + 1 }),
    first: () => this.moveTo({ turn: 0 }),
    last: () => this.moveTo({ turn: this.work.whole - 1 }),
    pageUp: () => this.moveTo({ turn: this.#lastRead - 5 }),
    pageDown: () => this.moveTo({ turn: Math.min(this.#lastRead + 5, this.work.whole - 1) }),
    left: () => this.#step(-1),
    right: () => this.#step(1),
    nextDoubt: () => this.#toDoubt(1),
    previousDoubt: () => this.#toDoubt(-1),
    accept: () => this.#accept(),
    toggle: (number) => this.#toggle(this.#numbered.find((chip) => chip.number === number)),
    addValue: () => this.#addValue(),
    addAct: () => this.#reach("acts") && this.#ask("[data-adds=addAct]", this.#replacing("acts", null)),
    addIntent: () => this.#reach("intents") && this.#ask("[data-adds=addIntent]", this.#replacing("intents", null)),
    addLabel: () => this.#reach("labels") && this.#ask("[data-adds=addLabel]", this.#replacing("labels", null)),
    change: () => this.#change(),
    delete: () => this.#toggle(this.#chip),
    withdraw: () => this.#withdraw(),
    undo: () => this.#showUndone(this.work.undo()),
    redo: () => this.#showUndone(this.work.redo()),
    clearRemoved: () => this.#edit((turns) => without(turns, this.#isRemoved)),
    toggleState: () => (this.showsState = !this.showsState),
  };

  /** Where the cursor is: on a turn, or after the last one on the labels of the whole dialog. */
  get turn() {
    return this.#cursor.turn;
  }

  /** The chips of the dialog's labels that have no value. */
  get unset() {
    return this.#chips.at(-1).filter(({ kind }) => kind === "unset");
  }

  get doubts() {
    return this.#chips.flat().filter(({ item }) => isDoubtful(item)).length;
  }

  /** How many of the labels are of names that were removed from the schema. */
  get removed() {
    return this.#chips.flat().filter((chip) => chip.isRemoved && isOwn(chip)).length;
  }

  open(work) {
    this.picker.close();
    this.work = work;
    // A team that has so far labeled only whole dialogs starts there.
    const startsWhole = work?.labelsTurns && `${work.task.begun_layers}` === "labels";
    this.#cursor = { turn: startsWhole ? work.whole : 0, chip: 0 };
    this.#lastRead = 0;
    this.#numbering = new Numbering();
    this.list.replaceChildren();
    this.list.scrollTop = 0;
    this.draw();
  }

  /** `wanted` is a chip that the cursor should go to, if its turn still has it. */
  draw(wanted) {
    const { work, vocabulary, showsState } = this;
    if (!work) return;
    const reachesWhole = work.labelsTurns && work.layers.includes("labels");
    this.#cursor.turn = clamp(this.turn, reachesWhole ? work.whole + 1 : work.whole);
    if (this.turn < work.whole) this.#lastRead = this.turn;
    const current = this.#edited;
    vocabulary.lookUp(itemsOf(work.turns));
    const marked = (chip) => ({
      ...chip,
      isRemoved: this.#isRemoved(chip.item),
      description: vocabulary.explain(chip.item),
    });
    const all = chipsOf(work, { current, showsState, numbering: this.#numbering, vocabulary }).map((chips) =>
      chips.map(marked),
    );
    this.#numbered = all[current];
    this.#chips = all.with(
      current,
      all[current].filter(({ isOffer }) => !isOffer),
    );
    const found = wanted ? this.#chips[current].findIndex((chip) => chipKey(chip) === chipKey(wanted)) : -1;
    this.#cursor.chip = found < 0 ? clamp(this.#cursor.chip, this.#chips[current].length) : found;
    drawConversation(this.list, work, all, { turn: this.turn, chip: this.#chip }, this.run);
  }

  /** Go to a turn, and to one of its chips or else its first. */
  moveTo({ turn, chip }) {
    const stays = !this.work.labelsTurns && turn === this.work.whole;
    this.#cursor = { turn: stays ? this.turn : turn, chip: 0 };
    this.draw(chip);
    this.revealCursor();
  }

  revealCursor() {
    // The labels of the whole dialog are always in sight.
    if (this.turn < this.work.whole) this.list.children[this.turn].scrollIntoView({ block: "nearest" });
  }

  /** The turn that the keys edit. Where only whole dialogs are labeled, it is always theirs, and the cursor only reads. */
  get #edited() {
    return this.work.labelsTurns ? this.turn : this.work.whole;
  }

  get #chip() {
    return this.#chips[this.#edited][this.#cursor.chip];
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

  /** The words that are selected within one message, if they could be a value, or null. */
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
    const isAnswer = Boolean(bubble.closest(".tw-system"));
    const hasUse = this.work.layers.some((layer) => layer === "state" || (layer === "acts" && isAnswer));
    return text && hasUse ? { text, turn, bubble, isAnswer } : null;
  }

  #isRemoved = (item) => Boolean(this.vocabulary.meaning(item)?.isRemoved);

  #edit = (change) => {
    const index = this.#edited;
    const had = new Set(this.#chips[index].map(chipKey));
    this.work.edit(change, index);
    this.draw();
    const added = this.#chips[index].find((chip) => isOwn(chip) && !had.has(chipKey(chip)));
    if (added) this.draw(added);
    this.onEdit(index);
  };

  #showUndone(turn) {
    if (turn !== undefined && turn !== this.turn) this.moveTo({ turn });
    this.onUndo();
  }

  #step(direction, isWanted = () => true, { wrap = false } = {}) {
    const stops = this.#chips.flatMap((chips, turn) => chips.flatMap((c, at) => (isWanted(c) ? { turn, at } : [])));
    if (direction < 0) stops.reverse();
    const isAhead = ({ turn, at }) => direction * (turn - this.#edited || at - this.#cursor.chip) > 0;
    const next = stops.find(isAhead) ?? (wrap ? stops[0] : undefined);
    if (next) this.moveTo({ turn: next.turn, chip: this.#chips[next.turn][next.at] });
  }

  #toDoubt(direction) {
    this.#step(direction, ({ item }) => isDoubtful(item), { wrap: true });
  }

  #ask(selector, prompt) {
    this.revealCursor();
    this.picker.open(this.list.children[this.#edited].querySelector(selector), prompt);
  }

  /** Put the cursor where `layer` can be edited, and return whether it can be. */
  #reach(layer) {
    const { work } = this;
    if (!work.layers.includes(layer)) return false;
    const turn = layer === "labels" ? work.whole : this.#lastRead;
    if (turn !== this.turn) this.moveTo({ turn });
    return true;
  }

  /** The prompt for an act, an intent or a dialog label to take the place of `old`, which may be null. */
  #replacing(layer, old) {
    const choose = (item) => this.#edit((turns) => setItem(turns, this.#edited, old, item));
    if (layer === "acts") return prompts.chooseAct(old, this.#context, choose);
    this.vocabulary.add(itemsOf(this.work.turns).filter((item) => item.mine && layerOf(item) === layer));
    const prompt = layer === "intents" ? prompts.chooseIntent : prompts.chooseLabel;
    return prompt(old, this.work.turns[this.#edited], this.vocabulary, choose);
  }

  #accept() {
    const chip = this.#chip;
    if (chip && isDoubtful(chip.item)) this.#edit((turns) => accept(turns, this.#edited, chip.item));
    this.#toDoubt(1);
  }

  #addValue() {
    const selected = this.#selection;
    if (selected) {
      this.moveTo({ turn: selected.turn });
      const prompt = prompts.placeWords(this.turn, selected, this.work.layers, this.#context, this.#edit);
      this.picker.open(selected.bubble, prompt);
    } else if (this.#reach("state")) {
      this.#ask("[data-adds=addValue]", prompts.addValue(this.turn, this.#context, this.#edit));
    }
  }

  #change() {
    const chip = this.#chip;
    if (!chip) return;
    const layer = layerOf(chip.item);
    const prompt =
      layer === "state"
        ? prompts.changeValue(this.turn, chip, this.#context, this.#edit)
        : this.#replacing(layer, chip.item);
    this.#ask(".tw-chip[aria-current]", prompt);
  }

  /** Add an offer, or delete a chip. */
  #toggle(chip) {
    if (!chip || chip.kind === "unset") return;
    const [{ kind, item, isOffer }, index] = [chip, this.#edited];
    if (layerOf(item) !== "state")
      this.#edit((turns) => setItem(turns, index, isOffer ? null : item, isOffer ? item : null));
    else if (isOffer) this.#edit((turns) => setValue(turns, index, item, item.value));
    else this.#edit((turns) => setValue(turns, index, item, kind === "carried" ? "" : null));
  }

  #withdraw() {
    if (!this.#reach("state")) return;
    const { before, after } = trace(this.work.turns)[this.turn];
    const held = [...before.values()].filter((item) => after.has(slotKey(item)));
    this.#ask("[data-adds=addValue]", prompts.withdrawValue(this.turn, held.reverse(), this.#edit));
  }
}
