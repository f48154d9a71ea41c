// Unsaved work, kept in the browser so that it outlives a reload, a lost connection and a restart of the server.

const FORMAT = 1;

export class Drafts {
  /** `scope` stands for a project and an annotator, since several of each may use one address. */
  constructor(scope) {
    this.prefix = `turnwise:${FORMAT}:${scope}:`;
  }

  /** The id of the dialog that was last edited and neither saved nor skipped. */
  get unfinished() {
    return this.#read("unfinished");
  }

  find(sheet) {
    const draft = this.#read(`dialog:${sheet.id}`);
    return draft?.digest === sheet.digest ? draft : null;
  }

  /** Returns false if the browser has no room, or forbids storage. */
  keep(sheet, draft) {
    return this.#write(`dialog:${sheet.id}`, { ...draft, digest: sheet.digest }) && this.#write("unfinished", sheet.id);
  }

  setAside(id) {
    if (this.unfinished === id) this.#write("unfinished", null);
  }

  discard(id) {
    this.#write(`dialog:${id}`, null);
    this.setAside(id);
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
