// The names and values that the type-ahead knows: the project's, and whatever has been on screen since.

import { actKey, bare, itemKey, layerOf, slotKey } from "./labels.js";

export const DONTCARE = "dontcare";
// The dialog label that stands first, and that a bare value goes to in a project that has no label yet.
export const REASON = "reason";

const distinct = (names) => [...new Set(names)].filter(Boolean);

export class Vocabulary {
  /** Whether this person may bring in new names. The server checks again at the save. */
  mayExtend = true;
  /** Changes with every edit of the schema, deletion and restored backup. */
  generation = null;
  #hasFormerNames = false;
  #meanings = new Map();
  #slots = new Map();
  #acts = new Map();
  #actNames = [];
  // The intents, and the values of the dialog labels, by their keys. A label itself is there with the empty value.
  #listed = new Map();
  #edition = null;

  /** `ask(labels)` resolves to the server's meanings of them, and `onMeanings` is called once those are known. */
  constructor(ask, onMeanings) {
    Object.assign(this, { ask, onMeanings });
  }

  /** Take the server's. With a new edition, names and values from before may be gone, so they are forgotten. */
  load({ slots, acts, act_names, intents, labels, edition, may_extend, generation, has_former_names }) {
    if (edition !== this.#edition) [this.#slots, this.#acts, this.#meanings] = [new Map(), new Map(), new Map()];
    this.#listed = new Map([...intents, ...labels].map((item) => [itemKey(item), item]));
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
      const layer = layerOf(label);
      if (layer === "state") this.#entry(label).seen.add(value);
      else if (layer === "acts") this.#acts.set(actKey(label), { domain, act, slot });
      else if (!this.#listed.has(itemKey(label))) this.#listed.set(itemKey(label), bare(label));
    }
  }

  /** What saving a label would store, as {stored, isRenamed, isRemoved}. Until `lookUp` has it, undefined. */
  meaning(label) {
    return this.#hasFormerNames ? this.#meanings.get(itemKey(label)) : { stored: label };
  }

  async lookUp(labels) {
    const meanings = this.#meanings;
    const unknown = this.#hasFormerNames ? labels.filter((label) => !meanings.has(itemKey(label))) : [];
    if (!unknown.length) return;
    for (const label of unknown) meanings.set(itemKey(label), undefined);
    const reply = await this.ask(unknown.map(bare));
    for (const [at, key] of unknown.map(itemKey).entries()) {
      const { stored, removed } = reply.meanings?.[at] ?? {};
      if (stored) meanings.set(key, { stored, isRenamed: itemKey(stored) !== key, isRemoved: removed });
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

  get intents() {
    return [...this.#listed.values()].filter(({ intent }) => intent);
  }

  get labelNames() {
    const names = distinct([...this.#listed.values()].map(({ label }) => label));
    return names.sort((a, b) => (b === REASON) - (a === REASON));
  }

  /** A dialog label's values, as items. */
  choices(label) {
    return [...this.#listed.values()].filter((item) => item.label === label && item.value);
  }

  /** The description of an intent, a dialog label or one of its values. */
  explain(item) {
    return this.#listed.get(itemKey(item))?.description;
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
