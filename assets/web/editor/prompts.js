// The questions that the picker asks. A prompt about the state ends in `edit`, given a function from turns to turns.

import { percent } from "../ui/dom.js";
import * as choices from "./choices.js";
import { setItem, setValue, slotKey } from "./labels.js";
import { ranked } from "./matching.js";
import * as suggest from "./suggestions.js";

const CLOSED = "Type the first letters. Only an admin can add names to the schema: flag the dialog to ask for one.";

/** `extras` stay in sight, however many `options` there are. */
const among = (options, extras, at = suggest.IN_SIGHT) => options.toSpliced(at, 0, ...extras);

const hintFor = ({ vocabulary }, whenOpen) => (vocabulary.mayExtend ? whenOpen : CLOSED);

export function addValue(index, context, edit) {
  return {
    title: "Add a value",
    hint: hintFor(context, "Type the first letters, or something new in full: domain slot value"),
    options: suggest.slotValues(context),
    choose: (choice) => edit((turns) => setValue(turns, index, choice, choice.value)),
  };
}

/** Make selected words the value of a slot or, if the system said them, of one of its acts. */
export function placeWords(index, { text, isAnswer }, layers, context, edit) {
  const slots = layers.includes("state") ? suggest.slotsTaking(text, context) : () => [];
  const acts = (isAnswer && layers.includes("acts") ? context.acts.filter(({ slot }) => slot) : []).map((act) => ({
    names: [act.domain, act.act, act.slot],
    note: "the act's value",
    choice: { old: act },
  }));
  return {
    title: `“${text}” is the value of`,
    hint: hintFor(context, "Type the first letters of a slot, or a new one in full: domain slot"),
    copies: text,
    options: (query) => among(slots(query), ranked(acts, query), query ? undefined : 5),
    choose: ({ old, ...slot }) =>
      edit((turns) =>
        old ? setItem(turns, index, old, { ...old, value: text }) : setValue(turns, index, slot, slot.value),
      ),
  };
}

export function changeValue(index, { kind, item, before }, context, edit) {
  const odds = (value) => {
    const found = context.alternatives.find((other) => slotKey(other) === slotKey(item) && other.value === value);
    return found ? percent(found.p) : "";
  };
  const action = (name, value, note) => ({ names: [name], note, choice: { value }, isAction: true });
  const actions = [
    kind === "change" && action(before ? `Keep ${before}` : "Delete: not set here", null, odds(before ?? "")),
    before && item.value && action("Withdraw: unset from here on", "", odds("")),
  ].filter(Boolean);
  const values = suggest.valuesFor(item, context);
  return {
    title: `${item.domain} · ${item.slot}`,
    hint: context.vocabulary.describe(item) || "Choose a value, or type a new one",
    options: (query) => among(values(query), query ? [] : actions),
    choose: ({ value }) => edit((turns) => setValue(turns, index, item, value)),
  };
}

export function withdrawValue(index, state, edit) {
  const options = state.map((item) => ({ names: [item.domain, item.slot, item.value], note: "", choice: item }));
  return {
    title: "Withdraw a value",
    hint: options.length ? "It is unset from this turn on" : "Earlier turns have set no value",
    options: (query) => ranked(options, query),
    choose: (item) => edit((turns) => setValue(turns, index, item, "")),
  };
}

export function chooseAct(old, context, choose) {
  const acts = suggest.acts(context);
  // A changed act keeps its value unless the slot changes too, or the person types another or a bare "=".
  const keepsValue = (act, query) => old && act.slot === old.slot && !query.includes("=");
  const options = (query) => {
    const whole = old && query.trim().startsWith("=") ? `${old.domain} ${old.act} ${old.slot} ${query}` : query;
    return acts(whole).map((option) => {
      const value = keepsValue(option.choice, query) ? old.value : option.choice.value;
      return { ...option, choice: { ...option.choice, value } };
    });
  };
  const open = "Type the first letters, or a new act in full: domain act slot = value (slot and value are optional)";
  return {
    title: old ? `Change ${[old.domain, old.act, old.slot].filter(Boolean).join(" · ")} to` : "Add an act",
    hint: old ? "Type the first letters of another act, or = and a value for this one" : hintFor(context, open),
    options,
    choose,
  };
}

export function chooseIntent(old, turn, vocabulary, choose) {
  return {
    title: old ? `Change ${old.intent} to` : "What does the user want here?",
    hint: hintFor({ vocabulary }, "Type the first letters, or name a new intent, such as check_balance"),
    options: choices.intents(turn, vocabulary),
    choose,
  };
}

/** A value for the dialog label of `old`, or else for any label. */
export function chooseLabel(old, whole, vocabulary, choose) {
  const fresh = old ? "a new value" : "something new: reason = lost_card, outcome = solved";
  return {
    title: old?.label ?? "Label the whole dialog",
    hint: hintFor({ vocabulary }, `Type the first letters, or ${fresh}`),
    options: choices.labelValues(old?.label, whole, vocabulary),
    choose,
  };
}

/** `send({comment, turn, stays})` raises the flag. A `turn` of null is the whole dialog. `text` is a comment that could not be sent before. */
export function flag(turn, text, send) {
  const options = (query) => {
    const comment = query.trim();
    const option = (name, choice) => ({ names: [name], note: "", choice: { comment, ...choice }, isAction: true });
    const what = turn === null ? "the whole dialog" : `turn ${turn + 1}`;
    const all = [
      option(`Flag ${what}, and open the next dialog`, { turn }),
      option(`Flag ${what}, and stay`, { turn, stays: true }),
      turn !== null && option("Flag the whole dialog, and open the next", { turn: null }),
    ];
    return comment ? all.filter(Boolean) : [];
  };
  return { title: "Flag for review", hint: "Say what a reviewer should look at", text, options, choose: send };
}
