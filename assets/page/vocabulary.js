// The slots, values and acts that the type-ahead knows: the project's, and whatever has been on screen since.

import { actKey, slotKey } from "./labels.js";
import { covers } from "./renames.js";

export const DONTCARE = "dontcare";

const distinct = (names) => [...new Set(names)].filter(Boolean);

export class Vocabulary {
  /** Whether this person may bring in new domains, slots and acts. The server checks again at the save. */
  mayExtend = true;
  /** The schema's, oldest first, as {number, old, new}. */
  renames = [];
  #removed = [];
  #slots = new Map();
  #acts = new Map();
  #actNames = [];
  #edition = null;

  /** Take the server's. After the schema has changed, names from before may be gone, so they are forgotten. */
  load({ slots, acts, act_names, edition, may_extend, renames, removed }) {
    if (edition !== this.#edition) [this.#slots, this.#acts] = [new Map(), new Map()];
    this.#edition = edition;
    this.#actNames = act_names;
    this.mayExtend = may_extend;
    this.renames = renames;
    this.#removed = removed;
    this.#add(slots, acts);
  }

  get lastRename() {
    return this.renames.at(-1)?.number ?? 0;
  }

  /** Labels keep what was removed from the schema, but do not bring it back on offer. */
  addLabels(labels) {
    const isOffered = (item) => !this.#removed.some((name) => covers(name, item));
    this.#add(
      labels.flatMap(({ state }) => state.filter(isOffered).map((entry) => ({ ...entry, values: [entry.value] }))),
      labels.flatMap(({ acts }) => acts.filter((act) => isOffered({ ...act, value: "" }))),
    );
  }

  get slots() {
    return [...this.#slots.values()];
  }

  get acts() {
    return [...this.#acts.values()];
  }

  get domains() {
    return distinct([...this.slots, ...this.acts].map(({ domain }) => domain));
  }

  get actNames() {
    return distinct([...this.acts.map(({ act }) => act), ...this.#actNames]);
  }

  /** What an act may name as its slot, the domain's own first. */
  slotNames(domain) {
    const all = [...this.slots, ...this.acts];
    return distinct([...all.filter((one) => one.domain === domain), ...all].map(({ slot }) => slot));
  }

  describe(slot) {
    return this.#slots.get(slotKey(slot))?.description;
  }

  values(slot) {
    return distinct([...(this.#slots.get(slotKey(slot))?.values ?? []), DONTCARE]);
  }

  /** `slots` are [{domain, slot, values, description}] and `acts` are [{domain, act, slot}], the commonest first. */
  #add(slots, acts) {
    for (const { domain, slot, values, description } of slots) {
      const key = slotKey({ domain, slot });
      if (!this.#slots.has(key)) this.#slots.set(key, { domain, slot, description, values: new Set() });
      for (const value of values) this.#slots.get(key).values.add(value);
    }
    for (const { domain, act, slot } of acts) this.#acts.set(actKey({ domain, act, slot }), { domain, act, slot });
  }
}
