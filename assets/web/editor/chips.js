// Which chips stand beside each turn, and the digit that switches each one of the current turn on or off.
//
// A chip is {kind, item, before}. Its kind is "change", "carried" or "act". `isOffer` marks one that the turn does not
// have but a model thought likely, and `number` is its place among the current turn's. The editor adds `isRemoved`.

import { actKey, runnersUp, slotKey, trace } from "./labels.js";

const KINDS = ["change", "carried", "act"];

export const chipKey = ({ kind, item }) => `${kind} ${kind === "act" ? actKey(item) : slotKey(item)} ${item.value}`;

/** The key of the chip with this number: 1 to 9, then 0. */
export const digitOf = (number) => (number <= 10 ? String(number % 10) : null);

/** A chip keeps its number and its place while the cursor stays on its turn, so the same digit undoes what it did. */
export class Numbering {
  #numbers = new Map();
  #for = {};

  arrange(chips, index, proposal) {
    if (this.#for.index !== index || this.#for.proposal !== proposal) this.#numbers = new Map();
    this.#for = { index, proposal };
    const byKind = (a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind);
    const numbered = chips.toSorted(byKind).map((chip) => {
      if (chip.kind === "carried") return chip;
      if (!this.#numbers.has(chipKey(chip))) this.#numbers.set(chipKey(chip), this.#numbers.size + 1);
      return { ...chip, number: this.#numbers.get(chipKey(chip)) };
    });
    return numbered.sort((a, b) => byKind(a, b) || (a.number ?? 0) - (b.number ?? 0));
  }
}

/** For each turn, its chips in the order in which they are drawn. Only the turn `current` has offers and numbers. */
export function chipsOf(turns, showState, current, numbering) {
  return trace(turns).map((step, index) => {
    const { before, after, changes } = step;
    const changed = new Set(changes.map(slotKey));
    const carried = showState ? [...after.values()].filter((item) => !changed.has(slotKey(item))) : [];
    const chip = (kind, isOffer) => (item) => ({ kind, item, before: before.get(slotKey(item))?.value, isOffer });
    const own = [
      ...changes.map(chip("change")),
      ...carried.map(chip("carried")),
      ...turns[index].acts.map(chip("act")),
    ];
    if (index !== current) return own;
    const others = runnersUp(turns[index], step);
    const offers = [...others.changes.map(chip("change", true)), ...others.acts.map(chip("act", true))];
    return numbering.arrange([...own, ...offers], index, turns[index].proposal);
  });
}
