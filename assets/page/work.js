// One open dialog: its labels on screen, their undo history, and the draft that mirrors them.

import { fromSheet, matchesSheet, refresh } from "./labels.js";

// `crypto.randomUUID` is missing on a plain-HTTP address other than localhost.
const randomId = () => Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(16)).join("-");

// A longer pause between two actions is a break, and not time spent on the dialog.
const IDLE_SECONDS = 60;

export class Work {
  #past = [];
  #future = [];
  #lastActive = performance.now();

  constructor(sheet, drafts) {
    this.sheet = sheet;
    this.drafts = drafts;
    let draft = drafts.find(sheet);
    if (draft && matchesSheet(draft.turns, sheet)) {
      // The save went through, and only its answer was lost.
      drafts.discard(sheet.id);
      draft = null;
    }
    this.isRestored = draft !== null;
    this.isKept = true;
    this.turns = draft?.turns ?? fromSheet(sheet);
    this.revision = draft?.revision ?? sheet.revision;
    this.seconds = draft?.seconds ?? 0;
    this.saveId = draft?.saveId ?? randomId();
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  edit(change) {
    this.#past.push(this.turns);
    this.#future = [];
    this.#show(change(this.turns));
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  takeProposals(proposals, edited) {
    this.#show(refresh(this.turns, proposals, edited));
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
    const { turns, revision, seconds, saveId } = this;
    this.isKept = this.drafts.keep(this.sheet, { turns, revision, seconds, saveId });
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.turns);
    this.#show(from.pop());
  }

  // A save id stands for one exact set of labels, so the server can tell a repeat from a new save.
  #show(turns) {
    this.turns = turns;
    this.saveId = randomId();
    if (turns.some(({ touched }) => touched)) this.keepDraft();
    else this.drafts.discard(this.sheet.id);
  }
}
