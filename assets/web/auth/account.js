// The masthead's account menu, to change the password or log out. The routes are in studio/web/auth/routes.py.

import { el } from "../ui/dom.js";
import { followAddress } from "../ui/navigation.js";

const login = fetch("me")
  .then((reply) => (reply.ok ? reply.json() : null))
  .catch(() => null);

/** Gradio's updates for the admins' `count` tabs. This only tidies the page: the server checks the role of each call. */
export async function showAdminTabs(count) {
  const visible = (await login)?.role === "admin";
  return Array.from({ length: count }, () => ({ __type__: "update", visible }));
}

/** Resolves to what went wrong, or to "". */
async function changePassword(form) {
  const button = form.querySelector("[type=submit]");
  button.disabled = true;
  try {
    const reply = await fetch("password", { method: "POST", body: new URLSearchParams(new FormData(form)) });
    return reply.ok ? "" : (await reply.json()).detail;
  } catch {
    return "The studio cannot be reached. Check that it is running.";
  } finally {
    button.disabled = false;
  }
}

function passwordForm(name) {
  const secret = (label, name, autocomplete) => {
    const input = el("input", { class: "tw-input", type: "password", name, autocomplete, required: "" });
    return el("label", { class: "tw-field" }, el("span", {}, label), input);
  };
  const outcome = el("p", { class: "tw-notice", role: "status" });
  const submit = async (event) => {
    event.preventDefault();
    const trouble = await changePassword(form);
    outcome.className = `tw-notice ${trouble ? "tw-error" : "tw-success"}`;
    outcome.textContent = trouble || "Changed. Your other logins have ended.";
    if (!trouble) form.reset();
  };
  const form = el(
    "form",
    { class: "tw-stack", submit },
    // For password managers.
    el("input", { hidden: "", autocomplete: "username", value: name }),
    secret("Current password", "old", "current-password"),
    secret("New password", "new", "new-password"),
    secret("New password again", "again", "new-password"),
    el("button", { class: "tw-button", type: "submit" }, "Change password"),
    outcome,
  );
  return form;
}

function menu({ name, role, way }) {
  const hasAccount = way === "accounts";
  const about = hasAccount ? `You are an ${role}.` : "You came in with the studio’s shared password.";
  const leave = el("button", { class: "tw-button", type: "submit" }, "Log out");
  const popup = el("div", { class: "tw-stack tw-account-menu" });
  const toggle = () =>
    // Made anew, so that no password is left in a closed menu.
    popup.replaceChildren(
      ...(details.open
        ? [
            el(
              "form",
              { class: "tw-bar", action: "logout", method: "post" },
              el("p", { class: "tw-note" }, about),
              leave,
            ),
            hasAccount ? passwordForm(name) : "",
          ]
        : []),
    );
  const keydown = (event) => {
    // The editor's keys must not act on what is pressed here.
    event.stopPropagation();
    if (event.key !== "Escape") return;
    details.open = false;
    summary.focus();
  };
  const summary = el("summary", { title: `Logged in as ${name}` }, el("bdi", {}, name));
  const details = el("details", { toggle, keydown }, summary, popup);
  document.addEventListener("click", (event) => {
    if (!event.composedPath().includes(details)) details.open = false;
  });
  return details;
}

export async function mount({ element }) {
  followAddress();
  // Adding the first account ends this page's login, so go to the login page. A form is reset when its action succeeds.
  document.addEventListener("reset", ({ target }) => target.matches(".tw-first-account") && location.reload());
  const visitor = await login;
  if (visitor && visitor.way !== "open") element.querySelector(".tw-account").replaceChildren(menu(visitor));
}
