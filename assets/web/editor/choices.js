// What the type-ahead offers for intents and dialog labels, whose names come from closed lists. suggestions.js has the
// form of an option. Each export gives a function from a query to options.

import { percent } from "../ui/dom.js";
import { bare, candidates, itemKey } from "./labels.js";
import { fold, ranked, wordsOf } from "./matching.js";
import { asStored, listed } from "./suggestions.js";
import { REASON } from "./vocabulary.js";

/** "Lost card" is the known `lost_card`, and not a new name. */
const isSameName = (one, other) => `${wordsOf(one)}` === `${wordsOf(other)}`;

/** Options for known items, the likeliest first and those that the turn already has last. */
function known(items, turn, layer, namesOf) {
  const likely = candidates(turn, layer);
  const odds = new Map(likely.map((item) => [itemKey(item), item.p]));
  const held = new Set(turn[layer].map(itemKey));
  const all = new Map([...likely, ...items].map((item) => [itemKey(item), item]));
  return [...all].map(([key, item]) => ({
    names: namesOf(item),
    note: odds.get(key) >= 0.005 ? percent(odds.get(key)) : "",
    description: item.description,
    choice: bare(item),
    weight: held.has(key) ? -1 : (odds.get(key) ?? 0),
  }));
}

/** The options that fit the query, with the `typed` items that are new or are former names. */
function offered(options, query, typed, vocabulary, namesOf) {
  const isKnown = (item) => options.some(({ names }) => isSameName(names.join(" "), namesOf(item).join(" ")));
  const fresh = typed.filter(({ choice }) => !isKnown(choice));
  const allowed = asStored(fresh, vocabulary, namesOf).filter(({ isFormer }) => isFormer || vocabulary.mayExtend);
  return listed(ranked(options, query), allowed);
}

export function intents(turn, vocabulary) {
  const namesOf = ({ intent }) => [intent];
  const options = known(vocabulary.intents, turn, "intents", namesOf);
  return (query) => {
    const typed = query.trim() ? [{ note: "new intent", choice: { intent: query.trim() } }] : [];
    return offered(options, query, typed, vocabulary, namesOf);
  };
}

/** What was typed, as {label, value}: `label = value`, a known label and then a value, or a value of any label. */
function typedLabels(query, labels) {
  const [, name = "", value = ""] = query.match(query.includes("=") ? /^(.*?)\s*=\s*(.*)$/s : /^(\S*)\s*(.*)$/s);
  const label = labels.find((other) => fold(other) === fold(name));
  if (label || query.includes("=")) return name && value ? [{ label: label ?? name, value }] : [];
  return query ? labels.map((label) => ({ label, value: query })) : [];
}

/** The values of the label `only`, or of every label. */
export function labelValues(only, whole, vocabulary) {
  const namesOf = ({ label, value }) => (only ? [value] : [label, value]);
  const { labelNames } = vocabulary;
  const values = labelNames.flatMap((label) => vocabulary.choices(label));
  const options = known(values, whole, "labels", namesOf).filter(({ choice }) => !only || choice.label === only);
  return (query) => {
    const text = query.trim();
    const items = only ? [{ label: only, value: text }] : typedLabels(text, labelNames.length ? labelNames : [REASON]);
    const typed = items
      .filter(({ value }) => value)
      .map((choice) => ({ note: labelNames.includes(choice.label) ? "new value" : "new label", choice }));
    return offered(options, text.replace("=", " "), typed, vocabulary, namesOf);
  };
}
