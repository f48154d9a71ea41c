// Unsaved work, kept in the browser so that it outlives a reload, a lost connection and a restart of the server.
//
// Each opening of a dialog keeps a draft of its own, under `draft:OWNER:ID`, so two tabs never write over each other.
// Earlier releases kept one for each dialog, under `dialog:ID`, and those are read too.

const FORMAT = 1;
const NAME = /^(?:dialog|draft:[^:]*):(.*)$/s;

export class Drafts {
  /** `scope` stands for a project and an annotator, since several of each may use one address. */
  constructor(scope) {
    this.prefix = `turnwise:${FORMAT}:${scope}:`;
  }

  /** The id of the dialog that was last edited and neither saved nor skipped. */
  get unfinished() {
    return this.#read("unfinished");
  }

  /** The ids of all the dialogs that have drafts. */
  get ids() {
    return [...new Set(this.#names().map((name) => name.match(NAME)[1]))];
  }

  /** The drafts of this dialog, the latest first, each with its `name`. */
  find(sheet) {
    return this.#names(sheet.id)
      .map((name) => ({ time: 0, ...this.#read(name), name }))
      .filter(({ digest }) => digest === sheet.digest)
      .sort((a, b) => b.time - a.time);
  }

  nameFor(sheet, owner) {
    return `draft:${owner}:${sheet.id}`;
  }

  /** Returns false if the browser has no room, or forbids storage. */
  keep(name, sheet, draft) {
    return (
      this.#write(name, { ...draft, digest: sheet.digest, time: Date.now() }) && this.#write("unfinished", sheet.id)
    );
  }

  setAside(id) {
    if (this.unfinished === id) this.#write("unfinished", null);
  }

  discard(name) {
    const [, id] = name.match(NAME);
    this.#write(name, null);
    if (!this.#names(id).length) this.setAside(id);
  }

  /** Discard every draft of a dialog. */
  erase(id) {
    for (const name of this.#names(id)) this.discard(name);
    this.setAside(id);
  }

  #names(id) {
    try {
      return Object.keys(localStorage)
        .filter((key) => key.startsWith(this.prefix))
        .map((key) => key.slice(this.prefix.length))
        .filter((name) => NAME.test(name) && (id === undefined || name.match(NAME)[1] === id));
    } catch {
      return [];
    }
  }

  #read(name) {
    try {
      return JSON.parse(localStorage.getItem(this.prefix + name));
    } catch {
      return null;
    }
  }

  #write(name, value) {
    try {
      if (value === null) localStorage.removeItem(this.prefix + name);
      else localStorage.setItem(this.prefix + name, JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  }
}
