// What the type-ahead offers for values and acts. Each list takes the turn's context, and gives a function from a query to options.
// An option is {names, note, choice}, or {names, note, fill} if it only completes the query.

import { percent } from "../ui/dom.js";
import { actKey, slotKey } from "./labels.js";
import { begins, fold, ranked, wordsOf } from "./matching.js";
import { DONTCARE } from "./vocabulary.js";

// What was typed in full, and the picker's own actions, stand after this many known options.
export const IN_SIGHT = 8;
// Fewer letters are more likely the start of a value than a word of the text, such as "no" for "north".
const SHORTEST_QUOTE = 4;
// A model's value that the project does not know may be any stretch of the text, such as the "no" that begins "north".
const LONG_SHOT_BELOW = 0.2;

/** The known options, with the typed ones among the first. `literal` is a typed one that goes before them all. */
export function listed(known, typed, literal) {
  const seen = new Set();
  const unseen = ({ names }) => !seen.has(JSON.stringify(names)) && seen.add(JSON.stringify(names));
  const first = literal ? [known.find(({ names }) => `${names}` === `${literal.names}`) ?? literal] : [];
  return [...first, ...known.slice(0, IN_SIGHT), ...typed, ...known.slice(IN_SIGHT)].filter(unseen);
}

/** Typed options as saving would store them: a former name becomes the current one, and a removed one says that it is. */
export function asStored(options, vocabulary, namesOf) {
  vocabulary.lookUp(options.map(({ choice }) => choice));
  return options.map((option) => {
    const { stored = option.choice, isRenamed, isRemoved } = vocabulary.meaning(option.choice) ?? {};
    const former = isRenamed && `formerly ${namesOf(option.choice).join(" · ")}`;
    const note = isRemoved ? "removed from the schema" : former || option.note;
    return { ...option, choice: stored, names: namesOf(stored), note, isFormer: isRenamed || isRemoved };
  });
}

const hasAllWords = (text, typed) => wordsOf(typed).every((word) => wordsOf(text).includes(word));

/** Whether `typed` is a value of its own, and not the first letters of the `best` option's: "large", "extra large". */
function isOwnValue(typed, best, context) {
  const says = (value) => context.userSays(value) || context.answersSay(value);
  if (fold(typed) === fold(best.value)) return !best.isOrdinary;
  if (begins(best.value, typed) && (says(best.value) || best.value === DONTCARE)) return false;
  return hasAllWords(best.value, typed) || isFigure(typed) || (typed.length >= SHORTEST_QUOTE && says(typed));
}

/** The option for `text` as it was typed, if Enter should take that and not the best known one. */
function literalValue(text, [best], typed, context) {
  const asTyped = typed.filter(({ isVerbatim }) => isVerbatim);
  const own = best && asTyped.find(({ choice }) => slotKey(choice) === slotKey(best.choice));
  if (own && isOwnValue(text, best, context)) return own;
  return asTyped[0]?.isFormer && (!best || own !== asTyped[0] || !begins(best.value, text)) ? asTyped[0] : undefined;
}

/** Split `domain name rest…`. An equals sign ends the name, so that a name can hold spaces. */
function parts(query) {
  const [, domain = "", tail = ""] = query.trim().match(/^(\S+)\s*(.*)$/s) ?? [];
  const [, name = "", rest = ""] = tail.match(tail.includes("=") ? /^(.*?)\s*=\s*(.*)$/s : /^(\S*)\s*(.*)$/s);
  return { domain, name, rest };
}

/** The name that was typed in full, or else the first few that it begins. */
function meant(names, typed, most) {
  const exact = names.filter((name) => fold(name) === fold(typed));
  return exact.length ? exact : names.filter((name) => begins(name, typed)).slice(0, most);
}

/** A slot that was typed out and is not in the project, for those who may add one. */
function newSlots(domain, slot, value, vocabulary) {
  if (!vocabulary.mayExtend || !slot) return [];
  const [known] = meant(vocabulary.domains, domain, 1);
  const domains = known && fold(known) === fold(domain) ? [known] : [known, domain].filter(Boolean);
  return domains.map((domain) => ({
    note: domain === known ? "new slot" : "new domain",
    isVerbatim: true,
    choice: { domain, slot, value },
  }));
}

const relevance = ({ domain, slot }, context) =>
  (context.focus.has(domain) ? 0.5 : 0) + (context.userSays(slot) ? 0.4 : 0);
const isFigure = (value) => /^\d/.test(value);
const shapeOf = (value) => value.replace(/\d/g, "0");
const valueNames = ({ domain, slot, value }) => [domain, slot, value];
const actNames = ({ domain, act, slot }) => [domain, act, slot].filter(Boolean);
const named = (option) => ({ ...option, names: valueNames(option.choice) });

/**
 * A slot's values, weighted by the model's probability, else by where in the dialog they came up.
 * Someone who types has passed over the model's offers, so then a slight probability counts for less than a mention.
 */
function weighted(slot, context) {
  const likely = context.alternatives.filter((other) => slotKey(other) === slotKey(slot) && other.value);
  const known = context.vocabulary.values(slot, context.dialogHas);
  // Where a model's value differs from the project's only in case, the project's spelling stands for both.
  const spellings = new Map(likely.length ? known.toReversed().map((value) => [fold(value), value]) : []);
  const odds = new Map(likely.toReversed().map(({ value, p }) => [spellings.get(fold(value)) ?? value, p]));
  const shapes = new Set([...context.vocabulary.shapes(slot), ...known.slice(0, 20).map(shapeOf)]);
  const figures = context.figures.filter((figure) => shapes.has(shapeOf(figure)));
  const elsewhere = new Set([...context.state.values()].map(({ value }) => value));
  const nearness = (value) =>
    context.userSays(value) ? 1 : context.answersSay(value) ? 0.7 : elsewhere.has(value) ? 0.3 : 0;
  const focus = relevance(slot, context);
  const held = context.state.get(slotKey(slot))?.value;
  const ordinary = new Set([...known, ...figures]);
  return [...new Set([...ordinary, ...odds.keys()])].map((value, rank) => {
    const p = odds.get(value);
    const cues = nearness(value) + focus + 0.1 / (1 + rank);
    return {
      choice: { domain: slot.domain, slot: slot.slot, value },
      value,
      note: p === undefined ? "" : percent(p),
      weight: value === held ? -1 : p === undefined ? cues : 2 + p,
      typedWeight: value === held ? -1 : cues + 2 * (p ?? 0),
      isOrdinary: ordinary.has(value),
      isUnlikely: !ordinary.has(value) && p < LONG_SHOT_BELOW,
    };
  });
}

/** What was typed as a value, and then the turn's own phrases that begin so. */
function freeValues(typed, context) {
  const phrases = context.phrases.filter((phrase) => begins(phrase, typed) && phrase !== typed);
  return [
    { value: typed, note: "new value", isVerbatim: true },
    ...[...new Set(phrases)].slice(0, 4).map((value) => ({ value, note: "from the text" })),
  ];
}

/** Other values for one slot. */
export function valuesFor(slot, context) {
  const known = weighted(slot, context).map((option) => ({ ...option, names: [option.choice.value] }));
  const own = known.find(({ choice }) => choice.value === slot.value);
  if (own?.note) own.weight = 2 + (slot.p ?? 1);
  return (query) => {
    const [text, found] = [query.trim(), ranked(known, query)];
    const free = text ? freeValues(text, context) : [];
    const options = free.map(({ value, ...rest }) => ({ ...rest, choice: { ...slot, value } }));
    const typed = asStored(options, context.vocabulary, ({ value }) => [value]);
    return listed(found, typed, literalValue(text, found, typed, context));
  };
}

/** The project's slots that `domain` and `name` begin, and whether they spell one in full. */
function slotsFor(domain, name, context) {
  const fitting = context.vocabulary.slots.filter((slot) => begins(slot.domain, domain) && begins(slot.slot, name));
  const exact = fitting.filter((slot) => fold(slot.domain) === fold(domain) && fold(slot.slot) === fold(name));
  const likeliest = fitting.toSorted((a, b) => context.focus.has(b.domain) - context.focus.has(a.domain)).slice(0, 3);
  return { slots: exact.length ? exact : likeliest, isExact: exact.length > 0 };
}

/** Slots with values: `hot ar no` finds hotel · area · north, and what is not known can be typed in full. */
export function slotValues(context) {
  const { vocabulary } = context;
  const known = vocabulary.slots.flatMap((slot) => weighted(slot, context)).map(named);
  const openings = vocabulary.slots.map(({ domain, slot, description }) => ({
    names: [domain, slot],
    note: "choose a value…",
    description,
    fill: `${domain} ${slot} = `,
    weight: 0.25 + relevance({ domain, slot }, context),
  }));
  return (query) => {
    const { domain, name, rest: value } = parts(query);
    const found = ranked(value || query.includes("=") ? known : [...known, ...openings], query.replace("=", " "));
    if (!value) return found;
    const { slots, isExact } = slotsFor(domain, name, context);
    const free = slots.flatMap(({ domain, slot }, rank) =>
      freeValues(value, context)
        .slice(0, rank ? 1 : undefined)
        .map(({ value, ...rest }) => ({ ...rest, choice: { domain, slot, value } })),
    );
    const fresh = isExact ? [] : newSlots(domain, name, value, vocabulary);
    const typed = asStored([...free, ...fresh], vocabulary, valueNames);
    return listed(found, typed, literalValue(value, found, typed, context));
  };
}

/** The slots that selected words could fill, each with the value as that slot's labels spell it. */
export function slotsTaking(text, context) {
  const figure = context.spellings.find(([said]) => fold(said) === fold(text))?.[1];
  const options = context.vocabulary.slots.flatMap(({ domain, slot, description }) => {
    const values = weighted({ domain, slot }, context);
    const same = values.find(({ choice }) => fold(choice.value) === fold(text) || choice.value === figure);
    const kindred = values.filter(({ choice }) => isFigure(choice.value) === isFigure(figure ?? text)).length;
    // A slot that has had many values of this sort is the likelier to take a new one.
    const weight = same ? 2 + same.weight : relevance({ domain, slot }, context) + kindred / (kindred + 20);
    const { note = "new value", choice = { domain, slot, value: text } } = same ?? {};
    return named({ note, choice, weight, description });
  });
  return (query) => {
    const [, domain = "", name = ""] = query.trim().match(/^(\S+)\s*(.*)$/s) ?? [];
    const fresh = slotsFor(domain, name, context).isExact ? [] : newSlots(domain, name, text, context.vocabulary);
    return listed(ranked(options, query), asStored(fresh, context.vocabulary, valueNames));
  };
}

/** Acts: `domain act`, then an optional slot, then an optional `= value`. */
export function acts(context) {
  const { vocabulary, actOdds, answer, focus } = context;
  const made = new Set(context.acts.map(actKey));
  const option = (act, note) => ({ names: actNames(act), note, choice: act });
  const known = vocabulary.acts.map((act, rank) => {
    const odds = actOdds.get(actKey(act));
    const cues = (focus.has(act.domain) ? 0.5 : 0) + (act.slot && answer.includes(fold(act.slot)) ? 0.3 : 0);
    const weight = made.has(actKey(act)) ? -1 : odds ? 2 + odds : cues + 4 / (10 + rank);
    return { ...option(act, odds ? percent(odds) : ""), weight };
  });
  return (query) => {
    const [, head, value = ""] = query.match(/^([^=]*)(?:=\s*(.*?)\s*)?$/s);
    const { domain, name, rest: slot } = parts(head);
    const combined = name ? typedActs(domain, fold(name), slot, vocabulary) : [];
    const options = combined.map((act) => option({ ...act, value }, "new act"));
    const [found, typed] = [ranked(known, head), asStored(options, vocabulary, actNames)];
    // An act that is typed in whole words is that act, and not a longer one that has those words too.
    const at = combined.findIndex((act) => `${actNames(act).flatMap(wordsOf)}` === `${wordsOf(head)}`);
    const isLiteral = at >= 0 && (typed[at].isFormer || hasAllWords(found[0]?.names.join(" ") ?? "", head));
    const isKnown = found.length > 0 && `${found[0].words}` === `${wordsOf(head)}`;
    return listed(found, typed, isLiteral && !isKnown ? typed[at] : undefined).map((one) => ({
      ...one,
      note: [one.isFormer && one.note, value && `= ${one.choice.value ?? value}`].filter(Boolean).join(" ") || one.note,
      choice: { value, ...one.choice },
    }));
  };
}

/** Known names in a combination that no label has used yet, and then the names just as they were typed. */
function typedActs(domain, act, slot, vocabulary) {
  const domains = meant(vocabulary.domains, domain, 1);
  const combined = domains.flatMap((domain) =>
    meant(vocabulary.actNames, act, 2).flatMap((act) =>
      (slot ? meant(vocabulary.slotNames(domain), slot, 2) : [""]).map((slot) => ({ domain, act, slot })),
    ),
  );
  if (!vocabulary.mayExtend) return combined;
  const isExact = domains.length && fold(domains[0]) === fold(domain);
  return [...combined, ...(isExact ? domains : [...domains, domain]).map((domain) => ({ domain, act, slot }))];
}
