// An annotator's session in the Label tab: opening, saving, skipping and flagging dialogs, and saying how each went.

import { call } from "./calls.js";
import { Drafts } from "./drafts.js";
import { Editor } from "./editor.js";
import { listenForKeys } from "./keys.js";
import { goTo } from "./navigation.js";
import * as prompts from "./prompts.js";
import { Surround } from "./surround.js";
import { Upkeep } from "./upkeep.js";
import { Vocabulary } from "./vocabulary.js";
import { Work } from "./work.js";

const LOOK_AGAIN_MS = 5_000;
// On one machine, the server's work would take the processor from the browser while that draws a dialog.
const DRAWING_MS = 150;

class Session {
  drafts = null;
  skipped = [];
  isBusy = false;
  #upkeep = new Upkeep(this);
  #scope = null;
  #lastLeft = null;
  #running = Promise.resolve();

  constructor(root, server) {
    Object.assign(this, { root, server });
    const act = (action) => {
      root.focus({ preventScroll: true });
      this.#alone(action);
    };
    this.surround = new Surround(root, { run: this.run, act });
    this.editor = new Editor(root, new Vocabulary(), { run: this.run, onEdit: (index) => this.#afterEdit(index) });
    listenForKeys(root, this.run);
    window.addEventListener("turnwise:open", async ({ detail }) => {
      while (this.isBusy) await this.#running;
      this.#alone(() => this.#openAt(detail));
    });
    window.addEventListener("storage", ({ key, newValue }) => newValue === null && this.work?.keepAgain(key));
    // This makes its draft the latest, so that a reload brings back this tab's and not another's.
    window.addEventListener("pagehide", () => this.work?.canUndo && this.work.keepDraft());
    window.addEventListener("beforeunload", (event) => this.work?.isKept === false && event.preventDefault());
    new IntersectionObserver(([entry]) => entry.isIntersecting && this.#onShown()).observe(root);
    setInterval(() => root.offsetParent && !document.hidden && this.#lookForWork(), LOOK_AGAIN_MS);
  }

  get work() {
    return this.editor.work;
  }

  commands = {
    save: () => this.work && this.#alone(() => this.#save()),
    skip: () => this.work && this.#alone(() => this.#skip()),
    flag: () => this.work && this.#askForComment(""),
    back: () => this.#lastLeft !== null && this.#alone(() => this.#open(this.#lastLeft)),
    history: () => this.work && goTo("Browse", { history: this.work.sheet.id }),
    guidelines: () => this.surround.toggleGuidelines(),
    help: () => this.surround.part("help").showModal(),
  };

  /** `at` is where a click was, as {turn, chip}. */
  run = (command, at, argument) => {
    if (this.isBusy) return;
    this.root.focus({ preventScroll: true });
    this.work?.noteActivity();
    if (command in this.commands) return this.commands[command]();
    if (!this.work) return;
    if (at) this.editor.moveTo(at);
    if (command !== "point") this.editor.commands[command](argument);
    this.draw();
  };

  call(name, request = {}) {
    return call(this.server[name], { ...request, scope: this.#scope });
  }

  draw() {
    this.editor.draw();
    this.surround.draw(this.editor);
  }

  /** Run one exchange with the server at a time, with the editor still, so that what is saved is what is shown. */
  #alone(task) {
    if (this.isBusy) return;
    this.isBusy = true;
    this.root.setAttribute("aria-busy", "true");
    this.#running = (async () => task())().finally(() => {
      this.isBusy = false;
      this.root.setAttribute("aria-busy", "false");
      this.draw();
    });
  }

  #say(...message) {
    this.surround.say(...message);
  }

  #onShown() {
    this.root.focus({ preventScroll: true });
    if (this.drafts) this.#upkeep.loadVocabulary({ anew: true });
    if (this.work) this.editor.revealCursor();
    this.#lookForWork();
  }

  #lookForWork() {
    if (this.isBusy) return;
    if (this.work) {
      this.#upkeep.catchUp();
      this.#upkeep.lookAhead();
      return;
    }
    this.#alone(async () => {
      if (!(await this.#greet())) return;
      const { unfinished } = this.drafts;
      if (unfinished === null || !(await this.#open(unfinished))) await this.#openNext();
    });
  }

  /** Says whether the editor can work. Another tab may open a dialog before this one was ever shown. */
  async #greet() {
    if (this.drafts) return true;
    const reply = await call(this.server.greet, {});
    if (!reply.ok) {
      this.#showEmpty("The editor could not start", reply.message);
      return false;
    }
    this.#scope = reply.scope;
    this.drafts = new Drafts(reply.scope);
    await Promise.all([this.#upkeep.eraseDeleted(), this.#upkeep.loadVocabulary()]);
    return true;
  }

  /** `draft` names the one to begin from, where there are several. */
  async #open(id, draft) {
    const reply = await this.call("open_dialog", { id });
    this.#say(reply.ok ? "" : reply.message, "error");
    if (reply.gone) this.drafts.erase(id);
    if (reply.ok) this.#show(reply, draft);
    return reply.ok;
  }

  /** Open a row of a list. The `hint` says why it is there, unless there is something more urgent to say. */
  async #openAt({ dialog, turn, hint }) {
    if (!(await this.#greet())) return;
    // A long dialog waits seconds for its proposals, while the one before is still on screen.
    this.#say(`Opening ${dialog}…`, "info");
    if (!(await this.#open(dialog))) return;
    this.draw();
    if (turn !== undefined) this.editor.moveTo({ turn: Number(turn) });
    if (!this.surround.part("status").textContent) this.#say(hint, "warning");
  }

  async #openNext() {
    const reply = await this.call("open_next", { skipped: this.skipped });
    if (reply.ok) this.#show(reply);
    else this.#showEmpty("The next dialog could not be opened", reply.message);
  }

  #show({ sheet, empty, progress, warning }, draft) {
    this.surround.part("progress").textContent = progress;
    if (!sheet) return this.#showEmpty(empty.title, empty.advice, empty.skipped > 0);
    const work = new Work(sheet, this.drafts, draft);
    this.editor.open(work);
    this.#showFlags(sheet.flags);
    if (sheet.last_rename > this.editor.vocabulary.lastRename) this.#upkeep.loadVocabulary({ anew: true });
    setTimeout(() => this.#upkeep.lookAhead().then(() => this.#upkeep.loadVocabulary()), DRAWING_MS);
    if (work.revision !== sheet.revision) {
      this.#offerChoice("This dialog was saved again after you began your draft.", sheet.revision);
    } else if (work.isRestored) {
      this.#say("Your unsaved draft is back.", "info", { "Discard it": () => this.#discard(), ...this.#rival(work) });
    } else if (warning || sheet.trouble) {
      this.#say(warning || sheet.trouble, "warning");
    }
    this.#upkeep.followRenames();
  }

  #showEmpty(title, advice, hasSkipped = false) {
    const revisit = () => {
      this.skipped = [];
      return this.#openNext();
    };
    this.editor.open(null);
    this.surround.showEmpty(title, advice, { "Go through the skipped ones": hasSkipped && revisit });
  }

  #showFlags(flags) {
    this.surround.showFlags(flags, async (number) => {
      const reply = await this.call("resolve", { id: this.work.sheet.id, number });
      this.#say(reply.ok ? "The flag is resolved." : reply.message, reply.ok ? "success" : "error");
      if (reply.ok) this.#showFlags(reply.flags);
    });
  }

  #rival({ rival, sheet }) {
    return { "See another tab's draft of it": rival && (() => this.#open(sheet.id, rival)) };
  }

  /** Say what became of the dialog, which is about to make way for the next. */
  #leave(verb, tone) {
    const { id } = this.work.sheet;
    this.#lastLeft = id;
    this.#say(`${verb} ${id}.`, tone, { Reopen: () => this.#open(id), ...this.#rival(this.work) });
  }

  async #save() {
    const { work } = this;
    const { submission } = work;
    work.keepDraft();
    const reply = await this.call("save", { ...submission, advance: { skipped: this.skipped } });
    if (reply.renamed && (await this.#upkeep.loadVocabulary({ anew: true }))) return;
    if (reply.renamed && work.lastRename > submission.last_rename) return this.#save();
    if (reply.ok) {
      work.discardDraft();
      this.editor.vocabulary.addLabels(submission.labels);
      this.#leave("Saved", "success");
      await (reply.next ? this.#show(reply.next) : this.#openNext());
    } else if (reply.gone) {
      this.drafts.erase(submission.id);
      this.#say(`Not saved. ${reply.message}`, "error");
      await this.#openNext();
    } else if (reply.revision != null) {
      this.#offerChoice(`Not saved. ${reply.message}`, reply.revision);
    } else {
      const kept = work.isKept ? "Your work is kept in this browser." : "Keep this page open: your work is only here.";
      this.#say(`Not saved. ${reply.message} ${kept}`, "error", { "Try again": () => this.#save() });
    }
  }

  /** Unless the next dialog arrives, this one stays on screen, where it can be worked on with no connection. */
  async #skip() {
    const { id } = this.work.sheet;
    const skipped = [...new Set([...this.skipped, id])];
    const reply = await this.call("open_next", { skipped });
    if (!reply.ok) return this.#say(`Not skipped. ${reply.message}`, "error");
    this.skipped = skipped;
    this.drafts.setAside(id);
    this.#leave("Skipped", "info");
    this.#show(reply);
  }

  #askForComment(text) {
    const send = (choice) => this.#alone(() => this.#flag(choice));
    const anchor = this.root.querySelector("[data-command=flag]");
    this.editor.picker.open(anchor, prompts.flag(this.editor.turn, text, send));
  }

  async #flag({ comment, turn, stays }) {
    const { id } = this.work.sheet;
    const reply = await this.call("flag", { id, comment, turn });
    if (!reply.ok) {
      this.#say(`Not flagged. ${reply.message}`, "error");
      this.#askForComment(comment);
    } else if (stays) {
      this.#say("");
      this.#showFlags(reply.flags);
    } else {
      this.drafts.setAside(id);
      this.#leave("Flagged", "info");
      await this.#openNext();
    }
  }

  #offerChoice(message, revision) {
    this.#say(`${message} Your work is still on screen.`, "error", {
      "Save mine as the newest": () => {
        this.work.rebase(revision);
        return this.#save();
      },
      "Discard mine": () => this.#discard(),
      ...this.#rival(this.work),
    });
  }

  #discard() {
    this.work.discardDraft();
    return this.#open(this.work.sheet.id);
  }

  #afterEdit(index) {
    if (!this.work.isKept) this.#say("This browser cannot keep drafts, so a reload would lose your edits.", "error");
    this.draw();
    this.#upkeep.refresh(index);
  }
}

export function mount({ element, server }) {
  new Session(element.querySelector(".tw-editor"), server);
}
