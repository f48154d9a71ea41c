// A part of the page that the server draws, from studio/page/view.py.

import { call } from "./calls.js";
import { el } from "./dom.js";
import { arrival, goTo, openInEditor } from "./navigation.js";
import { patch } from "./patch.js";
import { withLocalTimes } from "./times.js";

const TYPING_PAUSE_MS = 200;

const readField = (field) => (field.type === "checkbox" ? (field.checked ? "on" : "") : field.value);

function confirmed(root, question) {
  const answer = (label, value, style) => el("button", { class: `tw-button ${style}`, value }, label);
  const answers = el("form", { method: "dialog", class: "tw-bar" }, answer("Cancel", "", ""));
  answers.append(answer("Yes, go on", "yes", "tw-primary"));
  const dialog = el("dialog", { class: "tw-question" }, el("p", { dir: "auto" }, question), answers);
  root.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}

class View {
  #params = {};
  #asked = 0;
  #drawing = 0;
  #isActing = false;
  #hasFailed = false;
  #typing = null;

  constructor(root, server) {
    this.root = root;
    this.server = server;
    this.status = el("div", { class: "tw-view-status", role: "status" });
    this.body = el("div", { class: "tw-panel" });
    root.append(this.status, this.body);
    this.body.addEventListener("click", (event) => this.#onClick(event));
    this.body.addEventListener("input", ({ target }) => this.#onInput(target));
    this.body.addEventListener("submit", (event) => this.#onSubmit(event));
    window.addEventListener("turnwise:arrive", () => root.offsetParent && this.#draw());
    new IntersectionObserver((entries) => entries.at(-1).isIntersecting && this.#draw()).observe(root);
    const seconds = Number(root.dataset.refresh);
    if (seconds)
      setInterval(() => root.offsetParent && !document.hidden && !this.#drawing && this.#draw(), seconds * 1000);
  }

  #onClick(event) {
    const target = event.target.closest("button[data-action], [data-set], [data-dialog]");
    if (!target) return;
    const { action, set, tab } = target.dataset;
    // A row may be about to go, and the second half of a double click would land on the next one's button.
    if (action) return event.detail < 2 && this.#act(target, {});
    if (!set) return openInEditor({ ...target.dataset });
    if (tab) return goTo(tab, JSON.parse(set));
    this.#say("");
    this.#set(JSON.parse(set));
    this.#draw();
  }

  #onInput(field) {
    if (!field.name || field.form) return;
    // Another filter starts from the first page.
    this.#params = { ...this.#params, [field.name]: readField(field), page: "" };
    this.root.setAttribute("aria-busy", "true");
    clearTimeout(this.#typing);
    this.#typing = setTimeout(() => this.#draw(), field.matches("select, [type=checkbox]") ? 0 : TYPING_PAUSE_MS);
  }

  #onSubmit(event) {
    event.preventDefault();
    const isSent = (field) => field.name && (field.type !== "radio" || field.checked);
    const fields = [...event.target.elements].filter((field) => field.type !== "submit" || field === event.submitter);
    this.#act(event.target, Object.fromEntries(fields.filter(isSent).map((field) => [field.name, readField(field)])));
  }

  /** Change parameters, and the fields that show them. */
  #set(params) {
    this.#params = { ...this.#params, ...params };
    for (const field of this.body.querySelectorAll("[name]")) {
      if (field.form || !(field.name in params)) continue;
      if (field.type === "checkbox") field.checked = Boolean(params[field.name]);
      else field.value = params[field.name];
    }
  }

  async #act(source, fields) {
    const { action, confirm } = source.dataset;
    const params = { ...this.#params, ...JSON.parse(source.dataset.with), ...fields };
    if (this.#isActing || (confirm && !(await confirmed(this.root, confirm)))) return;
    this.#isActing = true;
    this.root.setAttribute("aria-busy", "true");
    const reply = await call(this.server.act, { action, params });
    this.#isActing = false;
    this.#say(reply.message, reply.ok ? "success" : "error");
    if (reply.ok) this.#set(reply.params);
    await this.#draw();
    if (reply.ok) source.reset?.();
  }

  async #draw() {
    const arrived = arrival(this.root.dataset.view);
    if (arrived) {
      this.#params = arrived;
      this.#say("");
      this.body.replaceChildren();
    }
    const asked = ++this.#asked;
    this.#drawing += 1;
    const reply = await call(this.server.draw, { params: this.#params });
    this.#drawing -= 1;
    if (asked !== this.#asked) return;
    if (reply.ok) patch(this.body, reply.nodes.map(withLocalTimes));
    if (!reply.ok || this.#hasFailed) this.#say(reply.ok ? "" : reply.message, "error");
    this.#hasFailed = !reply.ok;
    this.root.setAttribute("aria-busy", this.#isActing);
  }

  #say(message, tone) {
    this.#hasFailed = false;
    this.status.replaceChildren(...(message ? [el("p", { class: `tw-notice tw-${tone}`, dir: "auto" }, message)] : []));
    if (message) this.status.scrollIntoView({ block: "nearest" });
  }
}

export function mount({ element, server }) {
  new View(element.querySelector(".tw-view"), server);
}
