// What a browser tab remembers through a reload. It is kept apart for each project and person, and ends with the tab.

class Memory {
  /** With no `key`, it remembers nothing. */
  constructor(key) {
    this.key = key;
  }

  read() {
    try {
      return this.key && JSON.parse(sessionStorage.getItem(this.key));
    } catch {
      return null;
    }
  }

  write(value) {
    try {
      if (this.key) sessionStorage.setItem(this.key, JSON.stringify(value));
    } catch {
      // The browser has no room, or forbids storage. The page itself still holds the value.
    }
  }
}

const scope = fetch("scope")
  .then((reply) => (reply.ok ? reply.text() : null))
  .catch(() => null);

export async function memoryOf(part) {
  const owner = await scope;
  return new Memory(owner && `turnwise:${owner}:${part}`);
}
