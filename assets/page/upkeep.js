// The calls that nobody waits for: fresh proposals, the next dialogs' proposals, the vocabulary, and stale drafts.

import { settled } from "./labels.js";

const VOCABULARY_LIFE_MS = 60_000;
const RENEW_SECONDS = 20;
const AWAY_SECONDS = 600;

export class Upkeep {
  #vocabularyTime = -Infinity;
  #isLookingAhead = false;
  #isProposing = false;
  #edited = null;
  #leased = {};

  constructor(session) {
    this.session = session;
  }

  /** Have the turns after `index` proposed anew. One request is under way at a time, however fast the edits come. */
  async refresh(index) {
    const { session } = this;
    this.#edited = { work: session.work, index };
    if (this.#isProposing) return;
    this.#isProposing = true;
    while (this.#edited) {
      const { work, index } = this.#edited;
      const { turns } = work;
      this.#edited = null;
      const isOpen = ({ touched, stored }) => !touched && !(stored.state && stored.acts);
      if (work !== session.work || work.isBlind || !turns.slice(index + 1).some(isOpen)) continue;
      const { lastRename } = work;
      const asked = { id: work.sheet.id, labels: settled(turns, index), last_rename: lastRename };
      const reply = await session.call("propose", asked);
      if (reply.renamed) await this.loadVocabulary({ anew: true });
      if (work.lastRename > lastRename) this.#edited ??= { work, index };
      // Proposals for labels that have since changed, or are being saved or picked from, are of no use.
      if (!reply.ok || session.isBusy || session.work !== work || work.turns !== turns) continue;
      const seen = session.editor.picker.isOpen ? Math.max(index, session.editor.turn) : index;
      if (reply.proposals.length) work.takeProposals(reply.proposals, seen);
      session.draw();
    }
    this.#isProposing = false;
  }

  /** A dialog that opened before there was a model gets its proposals when one arrives, unless editing has begun. */
  catchUp() {
    const { work, editor } = this.session;
    const isBare = !work.turns.some(({ touched, proposal }) => touched || proposal);
    if (isBare && !work.turns.every(({ stored }) => stored.state) && !editor.picker.isOpen) this.refresh(-1);
  }

  /** It also renews the lease, which so runs out only once the person has left the dialog alone. */
  async lookAhead() {
    const { work, skipped } = this.session;
    if (this.#isLookingAhead || !work || work.idleSeconds > AWAY_SECONDS) return;
    const now = performance.now();
    if (this.#leased.work !== work) this.#leased = { work, time: now };
    const renews = (now - this.#leased.time) / 1000 > Math.max(RENEW_SECONDS, work.idleSeconds);
    if (renews) this.#leased.time = now;
    this.#isLookingAhead = true;
    await this.session.call("look_ahead", { skipped, working_on: renews ? work.sheet.id : null });
    this.#isLookingAhead = false;
  }

  /** The open dialog follows any renames that come with it. Says whether a merge took a value from it. */
  async loadVocabulary({ anew = false } = {}) {
    if (!anew && performance.now() - this.#vocabularyTime < VOCABULARY_LIFE_MS) return false;
    this.#vocabularyTime = performance.now();
    const reply = await this.session.call("vocabulary");
    const { vocabulary, picker } = this.session.editor;
    // An open picker offers the names that it opened with.
    if (!reply.ok || (picker.isOpen && reply.renames.length !== vocabulary.renames.length)) {
      this.#vocabularyTime = -Infinity;
      return false;
    }
    vocabulary.load(reply);
    this.session.surround.showGuidelines(reply.guidelines);
    return this.followRenames();
  }

  /** Says whether a merge took a value from the open dialog, and tells the person so. */
  followRenames() {
    const { work, editor, surround } = this.session;
    if (!work || work.lastRename >= editor.vocabulary.lastRename) return false;
    const lost = work
      .follow(editor.vocabulary.renames)
      .map(({ domain, slot, value }) => `${domain} · ${slot} · ${value}`);
    this.session.draw();
    const names = [...new Set(lost)].join(", ");
    if (names) surround.say(`Two slots were merged, and ${names} gave way. Check the dialog, then save it.`, "warning");
    return lost.length > 0;
  }

  /** Deleting a dialog also erases what browsers keep of it, when each next opens the editor. */
  async eraseDeleted() {
    const { drafts } = this.session;
    const reply = drafts.ids.length ? await this.session.call("deleted", { ids: drafts.ids }) : {};
    for (const id of reply.ids ?? []) drafts.erase(id);
  }
}
