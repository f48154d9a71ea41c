// A part of the page that the server draws, from studio/web/ui/views.py.

import { el } from "./dom.js";
import { readField, readForm, UnsavedForms, writeField } from "./forms.js";
import { memoryOf } from "./memory.js";
import { arrival, goTo, openInEditor } from "./navigation.js";
import { patch } from "./patch.js";
import { call } from "./rpc.js";
import { withLocalTimes } from "./times.js";

const TYPING_PAUSE_MS = 200;
const RETRY_MS = 2000;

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
  #params;
  #forms;
  #hasDrawn = false;
  #asked = 0;
  #drawing = 0;
  #isActing = false;
  #hasFailed = false;
  #isCutOff = false;
  #typing = null;

  constructor(root, memory) {
    const { params = {}, drafts } = memory.read() ?? {};
    this.#params = params;
    this.#forms = new UnsavedForms(drafts);
    this.memory = memory;
    this.root = root;
    this.status = el("div", { class: "tw-view-status", role: "status" });
    this.body = el("div", { class: "tw-panel" });
    root.append(this.status, this.body);
    this.body.addEventListener("click", (event) => this.#onClick(event));
    this.body.addEventListener("input", ({ target }) => this.#onInput(target));
    this.body.addEventListener("submit", (event) => this.#onSubmit(event));
    this.body.addEventListener("reset", ({ target }) => {
      this.#forms.forget(target);
      this.#remember();
    });
    window.addEventListener("turnwise:arrive", () => root.offsetParent && this.#draw());
    new IntersectionObserver((entries) => entries.at(-1).isIntersecting && this.#draw()).observe(root);
    const seconds = Number(root.dataset.refresh);
    const refresh = () => root.offsetParent && !document.hidden && !this.#drawing && this.#draw();
    if (seconds) setInterval(refresh, seconds * 1000);
    else setInterval(() => this.#isCutOff && refresh(), RETRY_MS);
  }

  #onClick(event) {
    // Discarding a form's changes may also end a warning about them. The reset itself comes after this click.
    if (event.target.type === "reset") setTimeout(() => this.#draw());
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
    if (!field.name) return;
    if (field.form) {
      this.#forms.keep(field);
      return this.#remember();
    }
    // Another filter starts from the first page.
    this.#params = { ...this.#params, [field.name]: readField(field), page: "" };
    this.#remember();
    this.root.setAttribute("aria-busy", "true");
    clearTimeout(this.#typing);
    this.#typing = setTimeout(() => this.#draw(), field.matches("select, [type=checkbox]") ? 0 : TYPING_PAUSE_MS);
  }

  #onSubmit(event) {
    event.preventDefault();
    this.#act(event.target, readForm(event.target, event.submitter));
  }

  /** Change parameters, and the fields that show them. */
  #set(params) {
    this.#params = { ...this.#params, ...params };
    for (const field of this.body.querySelectorAll("[name]")) {
      if (!field.form && field.name in params) writeField(field, params[field.name]);
    }
  }

  #remember() {
    this.memory.write({ params: this.#params, drafts: this.#forms.drafts });
  }

  async #act(source, fields) {
    const { action, confirm } = source.dataset;
    const params = { ...this.#params, ...JSON.parse(source.dataset.with), ...fields };
    if (this.#isActing || (confirm && !(await confirmed(this.root, confirm)))) return;
    this.#isActing = true;
    this.root.setAttribute("aria-busy", "true");
    const typed = () => source.elements && JSON.stringify(readForm(source));
    const sent = typed();
    const reply = await call(`${this.root.dataset.view}/act`, { action, params });
    this.#isActing = false;
    this.#say(reply.message, reply.ok ? "success" : "error");
    if (reply.ok) this.#set(reply.params);
    // What was typed while the action ran is still unsaved.
    const isAllSent = reply.ok && sent && sent === typed();
    if (reply.ok && sent) this.#forms.forget(source);
    await this.#draw();
    if (isAllSent) source.reset();
    else if (reply.ok && sent) for (const field of source.elements) this.#onInput(field);
  }

  async #draw() {
    const arrived = arrival(this.root.dataset.view);
    if (arrived) {
      this.#params = arrived;
      this.#say("");
      this.body.replaceChildren();
    }
    this.#remember();
    const asked = ++this.#asked;
    this.#drawing += 1;
    const params = { ...this.#params, ...this.#forms.bases };
    const reply = await call(`${this.root.dataset.view}/draw`, { params });
    this.#drawing -= 1;
    if (asked !== this.#asked) return;
    if (reply.ok) {
      patch(this.body, reply.nodes.map(withLocalTimes));
      this.#forms.restore(this.body);
      this.#hasDrawn = true;
    } else if (!reply.isUnanswered && !this.#hasDrawn) {
      // Remembered parameters that the server refuses must not leave the view empty at every reload.
      this.memory.write({ drafts: this.#forms.drafts });
    }
    const trouble = reply.ok ? "" : reply.message;
    if ((trouble || this.#hasFailed) && trouble !== this.status.textContent) this.#say(trouble, "error");
    this.#hasFailed = !reply.ok;
    this.#isCutOff = Boolean(reply.isUnanswered);
    this.root.setAttribute("aria-busy", this.#isActing);
  }

  #say(message, tone) {
    this.#hasFailed = false;
    const role = tone === "error" && "alert";
    this.status.replaceChildren(
      ...(message ? [el("p", { class: `tw-notice tw-${tone}`, role, dir: "auto" }, message)] : []),
    );
    if (message) this.status.scrollIntoView({ block: "nearest" });
  }
}

export async function mount({ element }) {
  const root = element.querySelector(".tw-view");
  new View(root, await memoryOf(root.dataset.view));
}
