// One conversation with the bot, as the browser knows it. studio/web/tabs/chat.py is the other end.

import { call } from "./calls.js";

// Words arrive in small groups, which leaves the server's time to the model.
const POLL_PAUSE_MS = 40;

export class Talk {
  answered = [];
  draft = null;
  waiting = [];
  #key = null;
  #revision = 0;
  #sentRevision = 0;
  #isFollowing = false;
  #hasEnded = false;
  #last = Promise.resolve();

  /** `onProblem` is given a message, and the texts that got no answer. `onLost` is given a message. */
  constructor(server, listeners) {
    this.server = server;
    this.listeners = listeners;
  }

  say(text) {
    this.#inOrder(async () => {
      const reply = await call(this.server.say, { chat: this.#key, text });
      if (!reply.ok) return this.#tell("onProblem", reply.message, [text]);
      this.#key = reply.chat;
      this.#sentRevision = reply.revision;
      this.follow();
    });
  }

  enqueue() {
    return this.#inOrder(() => call(this.server.enqueue, { chat: this.#key }));
  }

  end() {
    this.#hasEnded = true;
    this.#inOrder(() => this.#key && call(this.server.end, { chat: this.#key }));
  }

  /** Ask for changes until every message sent has its answer. */
  async follow() {
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    while (!this.#hasEnded && (this.waiting.length > 0 || this.#revision < this.#sentRevision)) {
      const shown = { chat: this.#key, revision: this.#revision, turns: this.answered.length };
      const reply = await call(this.server.follow, shown);
      if (!reply.ok) {
        this.#tell("onLost", reply.message);
        break;
      }
      if (reply.revision > this.#revision) this.#take(reply);
      await new Promise((resolve) => setTimeout(resolve, POLL_PAUSE_MS));
    }
    this.#isFollowing = false;
  }

  #take({ revision, answered, draft, waiting, problem, unanswered }) {
    this.#revision = revision;
    this.answered.push(...answered);
    this.draft = draft;
    this.waiting = waiting;
    this.#tell("onChange");
    if (problem) this.#tell("onProblem", problem, unanswered);
  }

  /** The server runs calls in no fixed order, so each waits for the one before. */
  #inOrder(task) {
    this.#last = this.#last.then(task);
    return this.#last;
  }

  #tell(event, ...details) {
    if (!this.#hasEnded) this.listeners[event](...details);
  }
}
