// One open dialog: its labels on screen, their undo history, and the draft that mirrors them.

import { fromSheet, labels, matchesSheet, proposalsShown, refresh } from "./labels.js";
import { renamed } from "./renames.js";

// `crypto.randomUUID` is missing on a plain-HTTP address other than localhost.
const randomId = () => Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(16)).join("-");

// A longer pause between two actions is a break, and not time spent on the dialog.
const IDLE_SECONDS = 60;

export class Work {
  isKept = true;
  #past = [];
  #future = [];
  #lastActive = performance.now();
  #name;
  // The draft that this work began from, until its own has taken that one's place.
  #inherited;

  /** Begins from the draft named `wanted`, or else the latest, or else the sheet. */
  constructor(sheet, drafts, wanted) {
    this.sheet = sheet;
    this.drafts = drafts;
    // Where a draft is what the database holds, the save went through and only its answer was lost.
    for (const { name, turns } of drafts.find(sheet)) if (matchesSheet(turns, sheet)) drafts.discard(name);
    const found = drafts.find(sheet);
    const draft = found.find(({ name }) => name === wanted) ?? found[0];
    this.#name = drafts.nameFor(sheet, randomId());
    this.#inherited = draft?.name;
    this.isRestored = draft !== undefined;
    this.turns = draft?.turns ?? fromSheet(sheet);
    this.revision = draft?.revision ?? sheet.revision;
    this.seconds = draft?.seconds ?? 0;
    this.saveId = draft?.saveId ?? randomId();
    // The number of the last rename that these labels have been through.
    this.lastRename = (draft ?? sheet).last_rename ?? 0;
    this.isBlind = (draft ?? sheet).blind ?? false;
    this.isSecond = sheet.second || (draft?.second ?? false);
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get idleSeconds() {
    return (performance.now() - this.#lastActive) / 1000;
  }

  /** The name of the oldest draft of this dialog that another tab has made, if that differs from what is on screen. */
  get rival() {
    const differs = ({ turns }) => JSON.stringify(labels(turns)) !== JSON.stringify(labels(this.turns));
    const isOwn = ({ name }) => name === this.#name || name === this.#inherited;
    return this.drafts.find(this.sheet).findLast((draft) => !isOwn(draft) && differs(draft))?.name;
  }

  /** What the server needs to save it. */
  get submission() {
    return {
      id: this.sheet.id,
      revision: this.revision,
      last_rename: this.lastRename,
      save_id: this.saveId,
      seconds: this.seconds,
      blind: this.isBlind,
      second: this.isSecond,
      labels: labels(this.turns),
      proposals: proposalsShown(this.turns),
    };
  }

  /** `change` is a function from turns to turns, and `at` the turn that it edits. */
  edit(change, at) {
    this.#past.push({ turns: this.turns, at });
    this.#future = [];
    this.#show(change(this.turns));
  }

  /** Like `redo`, it gives the turn whose edit it took back. */
  undo() {
    return this.#travel(this.#past, this.#future);
  }

  redo() {
    return this.#travel(this.#future, this.#past);
  }

  takeProposals(proposals, edited) {
    this.#show(refresh(this.turns, proposals, edited));
  }

  /** Put the labels and their undo history through the renames that they missed. Gives the values that lost a merge. */
  follow(renames) {
    const missed = renames.filter(({ number }) => number > this.lastRename);
    const lost = missed.flatMap((rename) => {
      for (const step of [...this.#past, ...this.#future]) step.turns = renamed(step.turns, rename).turns;
      const { turns, lost } = renamed(this.turns, rename);
      [this.turns, this.lastRename] = [turns, rename.number];
      return lost;
    });
    if (missed.length && this.turns.some(({ touched }) => touched)) this.keepDraft();
    return lost;
  }

  /** Let the next save go on top of `revision`, which the person has been told about. */
  rebase(revision) {
    this.revision = revision;
    this.#show(this.turns);
  }

  noteActivity() {
    const now = performance.now();
    this.seconds += Math.min((now - this.#lastActive) / 1000, IDLE_SECONDS);
    this.#lastActive = now;
  }

  keepDraft() {
    const { turns, revision, seconds, saveId, isBlind: blind, isSecond: second } = this;
    const draft = { turns, revision, seconds, saveId, blind, second, last_rename: this.lastRename };
    this.isKept = this.drafts.keep(this.#name, this.sheet, draft);
    if (this.isKept) this.#dropInherited();
  }

  /** Another tab that carries on from this one's draft removes it, though this one may still be wanted. */
  keepAgain(removedKey) {
    if (this.canUndo && removedKey === this.drafts.prefix + this.#name) this.keepDraft();
  }

  discardDraft() {
    this.#dropInherited();
    this.drafts.discard(this.#name);
  }

  #dropInherited() {
    if (this.#inherited) this.drafts.discard(this.#inherited);
    this.#inherited = undefined;
  }

  #travel(from, to) {
    if (!from.length) return undefined;
    const { turns, at } = from.pop();
    to.push({ turns: this.turns, at });
    this.#show(turns);
    return at;
  }

  // A save id stands for one exact set of labels, so the server can tell a repeat from a new save.
  #show(turns) {
    this.turns = turns;
    this.saveId = randomId();
    if (turns.some(({ touched }) => touched)) this.keepDraft();
    else this.discardDraft();
  }
}
