// Which chips stand beside each turn, and the digit that switches each one of the current turn on or off.
//
// A chip is {kind, item, before}. Its kind is "intent", "change", "carried", "act" or "label", or "unset" for a dialog
// label that has no value yet. `isOffer` marks one that the turn does not have but may well need, and `number` is its
// place among the current turn's. The editor adds `isRemoved`.

import { candidates, itemKey, layerOf, runnersUp, slotKey, trace } from "./labels.js";

const DIGITS = 10;
const KIND_OF = { intents: "intent", state: "change", acts: "act", labels: "label" };
const ORDER = ["intent", "change", "carried", "act"];
// Beside the chips of turns, a value of a dialog label that is less likely than this is left to the picker.
const LABEL_OFFER_FROM = 0.01;

export const chipKey = ({ kind, item }) => `${kind} ${itemKey(item)}`;

/** Whether the chip is a label that its turn makes, and not a reminder. */
export const isOwn = ({ kind }) => kind !== "carried" && kind !== "unset";

/** The key of the chip with this number: 1 to 9, then 0. */
export const digitOf = (number) => (number <= DIGITS ? String(number % DIGITS) : null);

/** A chip keeps its number and its place while the cursor stays on its turn, so the same digit undoes what it did. */
export class Numbering {
  #numbers = new Map();
  #for = {};

  /** `groups` are lists of chips, each of which stays together. */
  arrange(groups, index, proposal) {
    if (this.#for.index !== index || this.#for.proposal !== proposal) this.#numbers = new Map();
    this.#for = { index, proposal };
    const numbered = (chip) => {
      if (!isOwn(chip)) return chip;
      if (!this.#numbers.has(chipKey(chip))) this.#numbers.set(chipKey(chip), this.#numbers.size + 1);
      return { ...chip, number: this.#numbers.get(chipKey(chip)) };
    };
    return groups.flatMap((chips) => chips.map(numbered).sort((a, b) => (a.number ?? 0) - (b.number ?? 0)));
  }
}

/** One turn's chips, grouped by kind. */
function turnGroups(turn, step, layers, showsState, hasOffers) {
  const { before, after, changes } = step;
  const changed = new Set(changes.map(slotKey));
  const carried = showsState ? [...after.values()].filter((item) => !changed.has(slotKey(item))) : [];
  const chip = (item) => ({ kind: KIND_OF[layerOf(item)], item, before: before.get(slotKey(item))?.value });
  const chips = [
    ...[...turn.intents, ...changes, ...turn.acts].map(chip),
    ...carried.map((item) => ({ ...chip(item), kind: "carried" })),
    ...(hasOffers ? runnersUp(turn, step) : []).map((item) => ({ ...chip(item), isOffer: true })),
  ].filter(({ item }) => layers.includes(layerOf(item)));
  return ORDER.map((kind) => chips.filter((each) => each.kind === kind));
}

/**
 * The chips of the whole dialog, grouped by label. The labels share the digits. Each offers its likeliest values or,
 * with no proposal, all its values if there are digits enough, always in the same order.
 */
function labelGroups(whole, vocabulary, hasOffers, leastOdds) {
  const likely = candidates(whole, "labels");
  const names = [...new Set([...vocabulary.labelNames, ...[...whole.labels, ...likely].map(({ label }) => label)])];
  const share = Math.max(1, Math.floor(DIGITS / names.length));
  return names.map((label) => {
    const own = whole.labels.find((item) => item.label === label);
    const ranked = likely.filter((item) => item.label === label && item.p >= leastOdds).slice(0, share);
    const all = vocabulary.choices(label);
    const offered = !hasOffers ? [] : ranked.length ? ranked : all.length <= share ? all : [];
    const held = own ? { kind: "label", item: own } : { kind: "unset", item: { label, value: "" } };
    const chips = offered.map((item) => (item.value === own?.value ? held : { kind: "label", item, isOffer: true }));
    return chips.includes(held) ? chips : [held, ...chips];
  });
}

/** For each turn, and then the whole dialog, its chips in the order in which they are drawn. Only `current` has offers and numbers. */
export function chipsOf({ turns, layers, whole, task }, { current, showsState, numbering, vocabulary }) {
  const leastOdds = task.begun_layers.some((layer) => layer !== "labels") ? LABEL_OFFER_FROM : 0;
  return trace(turns).map((step, index) => {
    const [turn, isCurrent] = [turns[index], index === current];
    if (index === whole && !layers.includes("labels")) return [];
    const groups =
      index === whole
        ? labelGroups(turn, vocabulary, isCurrent, leastOdds)
        : turnGroups(turn, step, layers, showsState, isCurrent);
    return isCurrent ? numbering.arrange(groups, index, turn.proposal) : groups.flat();
  });
}
