// The slots, values and acts that the type-ahead knows: the project's, and whatever has been on screen since.

import { actKey, slotKey } from "./labels.js";

export const DONTCARE = "dontcare";

export class Vocabulary {
  #slots = new Map();
  #acts = new Map();

  /** `slots` are [{domain, slot, values}] and `acts` are [{domain, act, slot}], the commonest first. */
  add({ slots, acts }) {
    for (const { domain, slot, values } of slots) {
      const key = slotKey({ domain, slot });
      if (!this.#slots.has(key)) this.#slots.set(key, { domain, slot, values: new Set() });
      for (const value of values) this.#slots.get(key).values.add(value);
    }
    for (const { domain, act, slot } of acts) this.#acts.set(actKey({ domain, act, slot }), { domain, act, slot });
  }

  addLabels(labels) {
    this.add({
      slots: labels.flatMap(({ state }) => state.map((entry) => ({ ...entry, values: [entry.value] }))),
      acts: labels.flatMap(({ acts }) => acts),
    });
  }

  get slots() {
    return [...this.#slots.values()];
  }

  get acts() {
    return [...this.#acts.values()];
  }

  get domains() {
    return [...new Set([...this.slots, ...this.acts].map(({ domain }) => domain))];
  }

  values(slot) {
    return [...new Set([...(this.#slots.get(slotKey(slot))?.values ?? []), DONTCARE])];
  }
}
