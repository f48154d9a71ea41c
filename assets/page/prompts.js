// The questions that the picker asks. Each prompt's `choose` ends in `edit`, given a function from turns to turns.

import { percent } from "./dom.js";
import { setAct, setValue, slotKey } from "./labels.js";
import * as suggest from "./suggest.js";

const ACT_HINT = "Type the first letters, or a new act in full: domain act slot = value (slot and value are optional)";

export function addValue(index, context, edit) {
  return {
    title: "Add a value",
    hint: "Type the first letters, or something new in full: domain slot value",
    options: (query) => suggest.slotValues(query, context),
    choose: (choice) => edit((turns) => setValue(turns, index, choice, choice.value)),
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
  return {
    title: `${item.domain} · ${item.slot}`,
    hint: "Choose a value, or type a new one",
    options: (query) => [...suggest.valuesFor(item, query, context), ...(query ? [] : actions)],
    choose: ({ value }) => edit((turns) => setValue(turns, index, item, value)),
  };
}

export function withdrawValue(index, state, edit) {
  const options = state.map((item) => ({ names: [item.domain, item.slot, item.value], note: "", choice: item }));
  return {
    title: "Withdraw a value",
    hint: options.length ? "It is unset from this turn on" : "Earlier turns have set no value",
    options: (query) => suggest.ranked(options, query),
    choose: (item) => edit((turns) => setValue(turns, index, item, "")),
  };
}

export function chooseAct(index, old, context, edit) {
  // A changed act keeps its value unless the slot changes too, or the person types another or a bare "=".
  const keepsValue = (act, query) => old && act.slot === old.slot && !query.includes("=");
  const options = (query) =>
    suggest.acts(query, context).map((option) => {
      const value = keepsValue(option.choice, query) ? old.value : option.choice.value;
      return { ...option, choice: { ...option.choice, value } };
    });
  return {
    title: old ? "Change the act" : "Add an act",
    hint: ACT_HINT,
    text: old ? `${old.domain} ${old.act} ${old.slot}`.trim() : "",
    options,
    choose: (act) => edit((turns) => setAct(turns, index, old, act)),
  };
}
