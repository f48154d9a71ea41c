// Going from one tab to a place in another.

import { call } from "./rpc.js";

const waiting = new Map();

const FIRST_TAB = "label";
const TAB_WAIT_MS = 30_000;
const TAB_BUTTONS = "#tw-tabs > .tab-wrapper :is([role=tab], .overflow-dropdown button)";

const nameOf = (button) => button.textContent.trim().toLowerCase();

const buttonFor = (tab) =>
  [...document.querySelectorAll(TAB_BUTTONS)].find((button) => nameOf(button) === tab.toLowerCase());

/** Choose a tab. `params` replace those of its view, which may not be mounted yet. */
export function goTo(tab, params) {
  if (params) {
    waiting.set(tab.toLowerCase(), params);
    window.dispatchEvent(new CustomEvent("turnwise:arrive"));
  }
  buttonFor(tab)?.click();
}

/** Keep the chosen tab in the page's address, as in `#browse`, and go to the one that is there now. */
export async function followAddress() {
  const follow = () => goTo(location.hash.slice(1));
  const record = (button) => history.replaceState(history.state, "", `#${nameOf(button)}`);
  const nextFrame = () => new Promise(requestAnimationFrame);
  let hasChosen = false;
  const onClick = ({ target }) => {
    const button = target.closest?.(TAB_BUTTONS);
    if (!button) return;
    hasChosen = true;
    record(button);
  };
  document.addEventListener("click", onClick, true);
  window.addEventListener("hashchange", follow);
  while (!buttonFor(FIRST_TAB)) await nextFrame();
  // A click that came before this script had loaded counts for more than the address. The first tab is selected
  // from the start, so a click on it shows only by the focus.
  const selected = document.querySelector(`${TAB_BUTTONS}:is(.selected, [aria-selected=true])`);
  if (selected && (nameOf(selected) !== FIRST_TAB || selected === document.activeElement)) return record(selected);
  // A project that has dialogs and no labels opens at its topics. Only an admin gets an answer.
  if (!location.hash && (await call("topics/is_next_step")).yes && !hasChosen)
    history.replaceState(history.state, "", "#topics");
  // An admin's tabs appear once the role is known.
  const deadline = performance.now() + TAB_WAIT_MS;
  while (!hasChosen && !buttonFor(location.hash.slice(1) || FIRST_TAB) && performance.now() < deadline)
    await nextFrame();
  if (!hasChosen) follow();
}

/** The parameters that someone left for this view, once. */
export function arrival(view) {
  const params = waiting.get(view);
  waiting.delete(view);
  return params;
}

/** Open `{dialog, turn, hint}` in the editor. */
export function openInEditor(detail) {
  window.dispatchEvent(new CustomEvent("turnwise:open", { detail }));
  goTo("Label");
}
