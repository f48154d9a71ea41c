// Going from one tab to a place in another.

const waiting = new Map();

/** Choose a tab. `params` replace those of its view, which may not be mounted yet. */
export function goTo(tab, params) {
  if (params) {
    waiting.set(tab.toLowerCase(), params);
    window.dispatchEvent(new CustomEvent("turnwise:arrive"));
  }
  const buttons = document.querySelectorAll("#tw-tabs > .tab-wrapper :is([role=tab], .overflow-dropdown button)");
  [...buttons].find((button) => button.textContent.trim() === tab)?.click();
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
