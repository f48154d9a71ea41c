// An annotator's session in the Label tab: opening, saving and skipping dialogs, and saying how each went.

import { call } from "./calls.js";
import { el } from "./dom.js";
import { Drafts } from "./drafts.js";
import { Editor } from "./editor.js";
import { cheatSheet, listenForKeys } from "./keys.js";
import { labels, settled } from "./labels.js";
import { Vocabulary } from "./vocabulary.js";
import { Work } from "./work.js";

const LOOK_AGAIN_MS = 5_000;
const VOCABULARY_LIFE_MS = 60_000;

class Session {
  #vocabulary = new Vocabulary();
  #vocabularyTime = -Infinity;
  #scope = null;
  #drafts = null;
  #skipped = [];
  #lastSaved = null;
  #isBusy = false;

  constructor(root, server) {
    this.root = root;
    this.server = server;
    this.editor = new Editor(root, this.#vocabulary, { run: this.run, onEdit: (index) => this.#afterEdit(index) });
    this.part("keys").append(...cheatSheet());
    for (const button of root.querySelectorAll("[data-command]")) {
      button.addEventListener("click", () => this.run(button.dataset.command));
    }
    listenForKeys(root, this.run);
    window.addEventListener("turnwise:open", ({ detail }) => this.#alone(() => this.#openAt(detail)));
    // Tabs of one browser share a dialog's draft, so another may have removed this one's or written over it.
    const keepOwnEdits = () => this.work?.canUndo && this.work.keepDraft();
    window.addEventListener("storage", ({ newValue }) => newValue === null && keepOwnEdits());
    window.addEventListener("pagehide", keepOwnEdits);
    new IntersectionObserver(([entry]) => entry.isIntersecting && this.#onShown()).observe(root);
    setInterval(() => root.offsetParent && !document.hidden && this.#lookForWork(), LOOK_AGAIN_MS);
  }

  part(name) {
    return this.root.querySelector(`[data-part=${name}]`);
  }

  get work() {
    return this.editor.work;
  }

  commands = {
    save: () => this.work && this.#alone(() => this.#save()),
    skip: () => this.work && this.#alone(() => this.#skip()),
    back: () => this.#lastSaved !== null && this.#alone(() => this.#open(this.#lastSaved)),
    help: () => this.part("help").showModal(),
  };

  run = (command, at) => {
    if (this.#isBusy) return;
    this.root.focus({ preventScroll: true });
    this.work?.noteActivity();
    if (command in this.commands) return this.commands[command]();
    if (!this.work) return;
    if (at) this.editor.moveTo(at);
    this.editor.commands[command]();
    this.#draw();
  };

  #call(name, request = {}) {
    return call(this.server[name], { ...request, scope: this.#scope });
  }

  /** Run one exchange with the server at a time, with the editor still, so that what is saved is what is shown. */
  async #alone(task) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    this.root.setAttribute("aria-busy", "true");
    try {
      await task();
    } finally {
      this.#isBusy = false;
      this.root.setAttribute("aria-busy", "false");
      this.#draw();
    }
  }

  #onShown() {
    this.root.focus({ preventScroll: true });
    this.#vocabularyTime = -Infinity;
    if (this.work) {
      this.#loadVocabulary();
      this.editor.revealCursor();
    }
    this.#lookForWork();
  }

  /** A dialog that opened before there was a model gets its proposals when one arrives, unless editing has begun. */
  #catchUp() {
    const { turns } = this.work;
    if (turns.some(({ touched, proposal }) => touched || proposal) || turns.every(({ stored }) => stored.state)) return;
    if (!this.editor.picker.isOpen) this.#refresh(-1);
  }

  #lookForWork() {
    if (this.work) return this.#catchUp();
    this.#alone(async () => {
      if (!(await this.#greet())) return;
      const { unfinished } = this.#drafts;
      if (unfinished === null || !(await this.#open(unfinished))) await this.#openNext();
    });
  }

  /** Says whether the editor can work. Another tab may open a dialog before this one was ever shown. */
  async #greet() {
    if (this.#drafts) return true;
    const reply = await call(this.server.greet, {});
    if (reply.ok) {
      this.#scope = reply.scope;
      this.#drafts = new Drafts(reply.scope);
    } else {
      this.#showEmpty("The editor could not start", reply.message);
    }
    return reply.ok;
  }

  async #open(id) {
    const reply = await this.#call("open_dialog", { id });
    this.#say(reply.ok ? "" : reply.message, "error");
    if (reply.ok) this.#show(reply);
    return reply.ok;
  }

  /** Open a row of a list. The `hint` says why it is there, unless there is something more urgent to say. */
  async #openAt({ dialog, turn, hint }) {
    if (!(await this.#greet()) || !(await this.#open(dialog)) || turn === undefined) return;
    this.editor.moveTo({ turn: Number(turn), chip: 0 });
    if (!this.part("status").textContent) this.#say(hint, "warning");
  }

  async #openNext() {
    const reply = await this.#call("open_next", { skipped: this.#skipped });
    if (reply.ok) this.#show(reply);
    else this.#showEmpty("The next dialog could not be opened", reply.message);
  }

  #show({ sheet, empty, progress, warning }) {
    this.part("progress").textContent = progress;
    if (!sheet) return this.#showEmpty(empty.title, empty.advice, empty.skipped > 0);
    const work = new Work(sheet, this.#drafts);
    this.editor.open(work);
    this.#loadVocabulary();
    if (work.revision !== sheet.revision) {
      this.#offerChoice("This dialog was saved again after you began your draft.", sheet.revision);
    } else if (work.isRestored) {
      this.#say("Your unsaved draft is back.", "info", { "Discard it": () => this.#discardDraft() });
    } else if (warning || sheet.trouble) {
      this.#say(warning || sheet.trouble, "warning");
    }
  }

  #showEmpty(title, advice, hasSkipped = false) {
    const revisit = () => {
      this.#skipped = [];
      this.#lookForWork();
    };
    const offer = hasSkipped && el("button", { class: "tw-link", click: revisit }, "Go through the skipped ones");
    this.editor.open(null);
    this.part("empty").replaceChildren(el("h2", {}, title), el("p", {}, advice), offer || "");
  }

  async #save() {
    const { work } = this;
    const { id } = work.sheet;
    work.keepDraft();
    const reply = await this.#call("save", {
      id,
      revision: work.revision,
      save_id: work.saveId,
      seconds: work.seconds,
      labels: labels(work.turns),
      proposals: work.turns.map(({ proposal }) => proposal),
    });
    if (reply.ok) {
      this.#drafts.discard(id);
      this.#lastSaved = id;
      this.#say(`Saved ${id}.`, "success", { Reopen: () => this.#open(id) });
      await this.#openNext();
    } else if (reply.revision != null) {
      this.#offerChoice(`Not saved. ${reply.message}`, reply.revision);
    } else {
      const kept = work.isKept ? "Your work is kept in this browser." : "Keep this page open: your work is only here.";
      this.#say(`Not saved. ${reply.message} ${kept}`, "error", { "Try again": () => this.#save() });
    }
  }

  async #skip() {
    const { id } = this.work.sheet;
    this.#skipped = [...this.#skipped.filter((other) => other !== id), id];
    this.#drafts.setAside(id);
    this.#say(`Skipped ${id}.`, "info", { Reopen: () => this.#open(id) });
    await this.#openNext();
  }

  #offerChoice(message, revision) {
    this.#say(`${message} Your work is still on screen.`, "error", {
      "Save mine as the newest": () => {
        this.work.rebase(revision);
        return this.#save();
      },
      "Discard mine": () => this.#discardDraft(),
    });
  }

  #discardDraft() {
    this.#drafts.discard(this.work.sheet.id);
    return this.#open(this.work.sheet.id);
  }

  #afterEdit(index) {
    if (!this.work.isKept) this.#say("This browser cannot keep drafts, so a reload would lose your edits.", "error");
    this.#draw();
    this.#refresh(index);
  }

  async #refresh(index) {
    const { work } = this;
    const { turns } = work;
    const reply = await this.#call("propose", { id: work.sheet.id, labels: settled(turns, index) });
    // Proposals for labels that have since changed, or are being saved, are of no use.
    if (!reply.ok || this.#isBusy || this.work !== work || work.turns !== turns) return;
    if (reply.proposals.length) work.takeProposals(reply.proposals, index);
    this.#draw();
  }

  async #loadVocabulary() {
    if (performance.now() - this.#vocabularyTime < VOCABULARY_LIFE_MS) return;
    this.#vocabularyTime = performance.now();
    const reply = await this.#call("vocabulary");
    if (reply.ok) this.#vocabulary.add(reply);
    else this.#vocabularyTime = -Infinity;
  }

  #say(message, tone, actions = {}) {
    const button = ([name, action]) => {
      const click = () => {
        this.root.focus({ preventScroll: true });
        this.#alone(action);
      };
      return el("button", { class: "tw-link", click }, name);
    };
    const status = this.part("status");
    status.className = message ? `tw-notice tw-${tone}` : "";
    status.replaceChildren(...(message ? [el("span", {}, message), ...Object.entries(actions).map(button)] : []));
  }

  #draw() {
    const { work } = this;
    this.root.classList.toggle("tw-idle", !work);
    if (!work) return;
    this.editor.draw();
    this.#vocabulary.addLabels(labels(work.turns));
    this.part("id").textContent = work.sheet.id;
    this.part("source").textContent = sourceOf(work);
    this.part("state-heading").textContent = this.editor.showsState ? "Full state" : "State changes";
    this.root.querySelector("[data-command=undo]").disabled = !work.canUndo;
    this.root.querySelector("[data-command=toggleState]").setAttribute("aria-pressed", this.editor.showsState);
  }
}

function sourceOf({ turns, sheet }) {
  const models = [...new Set(turns.flatMap(({ proposal }) => proposal?.source ?? []))];
  const sources = [
    sheet.labeled_by && `Labeled by ${sheet.labeled_by}`,
    models.length && `Proposed by ${models.join(", ")}`,
  ];
  return (
    sources.filter(Boolean).join(" · ") ||
    (turns.every(({ stored }) => stored.state) ? "Labeled" : "No proposals yet: a model needs labels to learn from")
  );
}

export function mount({ element, server }) {
  new Session(element.querySelector(".tw-editor"), server);
}
