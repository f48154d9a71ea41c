// Going from one tab to a place in another.

const waiting = new Map();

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
  const record = ({ target }) => {
    const button = target.closest?.(TAB_BUTTONS);
    if (button) history.replaceState(history.state, "", `#${nameOf(button)}`);
  };
  const follow = () => goTo(location.hash.slice(1));
  while (!buttonFor("Label")) await new Promise(requestAnimationFrame);
  follow();
  window.addEventListener("hashchange", follow);
  document.addEventListener("click", record, true);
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
