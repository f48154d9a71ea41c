// The slots, values and acts that the type-ahead knows: the project's, and whatever has been on screen since.

import { actKey, slotKey } from "./labels.js";

export const DONTCARE = "dontcare";

const distinct = (names) => [...new Set(names)].filter(Boolean);
const bare = ({ domain, act, slot, value }) => ({ domain, act, slot, value });
const labelKey = (label) => JSON.stringify(bare(label));

export class Vocabulary {
  /** Whether this person may bring in new domains, slots and acts. The server checks again at the save. */
  mayExtend = true;
  /** Changes with every edit of the schema, deletion and restored backup. */
  generation = null;
  #hasFormerNames = false;
  #meanings = new Map();
  #slots = new Map();
  #acts = new Map();
  #actNames = [];
  #edition = null;

  /** `ask(labels)` resolves to the server's meanings of them, and `onMeanings` is called once those are known. */
  constructor(ask, onMeanings) {
    Object.assign(this, { ask, onMeanings });
  }

  /** Take the server's. With a new edition, names and values from before may be gone, so they are forgotten. */
  load({ slots, acts, act_names, edition, may_extend, generation, has_former_names }) {
    if (edition !== this.#edition) [this.#slots, this.#acts, this.#meanings] = [new Map(), new Map(), new Map()];
    this.#edition = edition;
    this.#actNames = act_names;
    this.#hasFormerNames = has_former_names;
    this.mayExtend = may_extend;
    this.generation = generation;
    for (const entry of slots) Object.assign(this.#entry(entry), entry);
    for (const act of acts) this.#acts.set(actKey(act), act);
  }

  /** Learn the names and values in these labels, but for those that are renamed or removed. */
  add(labels) {
    for (const label of labels) {
      const meaning = this.meaning(label);
      if (!meaning || meaning.isRemoved || meaning.isRenamed) continue;
      const { domain, act, slot, value } = label;
      if (act === undefined) this.#entry(label).seen.add(value);
      else this.#acts.set(actKey(label), { domain, act, slot });
    }
  }

  /** What saving a label would store, as {stored, isRenamed, isRemoved}. Until `lookUp` has it, undefined. */
  meaning(label) {
    return this.#hasFormerNames ? this.#meanings.get(labelKey(label)) : { stored: label };
  }

  async lookUp(labels) {
    const meanings = this.#meanings;
    const unknown = this.#hasFormerNames ? labels.filter((label) => !meanings.has(labelKey(label))) : [];
    if (!unknown.length) return;
    for (const label of unknown) meanings.set(labelKey(label), undefined);
    const reply = await this.ask(unknown.map(bare));
    for (const [at, key] of unknown.map(labelKey).entries()) {
      const { stored, removed } = reply.meanings?.[at] ?? {};
      if (stored) meanings.set(key, { stored, isRenamed: labelKey(stored) !== key, isRemoved: removed });
      else meanings.delete(key);
    }
    if (reply.ok) this.onMeanings();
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

  /** How the figures among a slot's values look, such as "00:00". */
  shapes(slot) {
    return this.#slots.get(slotKey(slot))?.shapes ?? [];
  }

  /** A private slot's values from other labels are offered only if the open dialog `has` them too. */
  values(slot, has) {
    const { values = [], seen = [], private: isPrivate } = this.#slots.get(slotKey(slot)) ?? {};
    return distinct([...values, ...[...seen].filter((value) => !isPrivate || has(value)), DONTCARE]);
  }

  /** A slot is private until the server says otherwise. */
  #entry({ domain, slot }) {
    const key = slotKey({ domain, slot });
    if (!this.#slots.has(key)) this.#slots.set(key, { domain, slot, private: true, seen: new Set() });
    return this.#slots.get(key);
  }
}
