// Draws the dialog: each side's words, and beside them the chips that label them.

import { classes, el, percent } from "./dom.js";
import { isDoubtful, slotKey, trace } from "./labels.js";

/** For each turn, its chips in the order in which the cursor visits them: {kind, item, before}. */
export function chipsOf(turns, showState) {
  return trace(turns).map(({ before, after, changes }, index) => {
    const changed = new Set(changes.map(slotKey));
    const carried = showState ? [...after.values()].filter((item) => !changed.has(slotKey(item))) : [];
    const chip = (kind) => (item) => ({ kind, item, before: before.get(slotKey(item))?.value });
    return [...changes.map(chip("change")), ...carried.map(chip("carried")), ...turns[index].acts.map(chip("act"))];
  });
}

/** `text` with the places where it spells one of `values` marked. */
function marked(text, values) {
  if (!values.length) return [text];
  const escaped = values.toSorted((a, b) => b.length - a.length).map((v) => v.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  // Only cased letters and digits continue a word, so that a value is also found in text with no spaces.
  const pattern = new RegExp(`(?<![\\p{LC}\\d])(${escaped.join("|")})(?![\\p{LC}\\d])`, "iu");
  return text.split(pattern).map((piece, index) => (index % 2 ? el("mark", {}, piece) : piece));
}

function bubble(side, text, values) {
  const words = text ? marked(text, values) : [el("i", {}, "says nothing")];
  return el(
    "div",
    { class: `tw-says tw-${side}` },
    el("span", { class: "tw-side" }, side),
    el("p", { class: "tw-bubble", dir: "auto" }, words),
  );
}

function chipNode({ kind, item, before }, isCurrent, on) {
  const isAct = kind === "act";
  const isWithdrawn = !isAct && !item.value;
  const doubt = isDoubtful(item);
  const words = isAct
    ? [el("span", {}, item.domain), el("b", {}, item.act), item.slot && el("span", {}, item.slot)]
    : [el("span", {}, `${item.domain} ${item.slot}`), isWithdrawn ? el("s", {}, before) : el("b", {}, item.value)];
  const aside = isWithdrawn ? "withdrawn" : isAct && item.value && `= ${item.value}`;
  const body = [...words, aside && el("span", {}, aside)].filter(Boolean).flatMap((word) => [word, " "]);
  const remove = kind === "carried" ? "Withdraw" : "Delete";
  return el(
    "span",
    { class: classes("tw-chip", `tw-${kind}`, doubt && "tw-doubt", item.mine && "tw-mine"), "aria-current": isCurrent },
    el(
      "button",
      { class: "tw-chip-body", tabindex: -1, title: item.mine ? "Set by you" : "Change", click: on("change") },
      body,
      doubt && el("em", { title: "The model is unsure" }, `? ${percent(item.p)}`),
    ),
    el("button", { class: "tw-chip-remove", tabindex: -1, title: remove, "aria-label": remove, click: on("delete") }),
  );
}

function turnNode(words, chips, index, cursor, run) {
  const on = (chip) => (command) => () => run(command, { turn: index, chip });
  const isCurrent = cursor.turn === index;
  const cell = (name, command, label, belongs) =>
    el(
      "div",
      { class: `tw-chips tw-${name}` },
      chips.map((chip, at) => belongs(chip) && chipNode(chip, isCurrent && cursor.chip === at, on(at))),
      el("button", { class: "tw-add", tabindex: -1, "data-adds": command, click: on(0)(command) }, label),
    );
  const values = chips.filter(({ kind, item }) => kind === "change" && item.value).map(({ item }) => item.value);
  return el(
    "li",
    { class: "tw-turn", "aria-current": isCurrent },
    el("span", { class: "tw-number" }, String(index + 1)),
    bubble("user", words.user, values),
    cell("state", "addValue", "+ value", ({ kind }) => kind !== "act"),
    bubble("system", words.system, values),
    cell("acts", "addAct", "+ act", ({ kind }) => kind === "act"),
  );
}

/** Redraws only the turns that differ, so that a click or a selection elsewhere survives a refresh of proposals. */
export function drawConversation(list, sheet, chips, cursor, run) {
  while (list.children.length > chips.length) list.lastChild.remove();
  chips.forEach((own, index) => {
    const look = JSON.stringify([sheet.digest, own, cursor.turn === index && cursor.chip]);
    const old = list.children[index];
    if (old?.look === look) return;
    const node = Object.assign(turnNode(sheet.turns[index], own, index, cursor, run), { look });
    if (old) old.replaceWith(node);
    else list.append(node);
  });
}
