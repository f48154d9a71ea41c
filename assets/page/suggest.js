// What the type-ahead offers. Each export takes the turn's scene, and gives a function from a query to options.
// An option is {names, note, choice}, or {names, note, fill} if it only completes the query.

import { percent } from "./dom.js";
import { actKey, slotKey } from "./labels.js";
import { begins, fold, ranked } from "./matching.js";

const SHOWN = 8;
// A model's value that the project does not know may be any stretch of the text, such as the "no" that begins "north".
const LONG_SHOT_BELOW = 0.2;

/** The best known options, then the typed ones, which always keep their place on the list. */
function shortlist(known, typed) {
  const seen = new Set();
  const unseen = ({ names }) => !seen.has(JSON.stringify(names)) && seen.add(JSON.stringify(names));
  return [...known.slice(0, SHOWN), ...typed].filter(unseen);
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
    choice: { domain, slot, value },
  }));
}

const relevance = ({ domain, slot }, scene) => (scene.focus.has(domain) ? 0.5 : 0) + (scene.userSays(slot) ? 0.4 : 0);
const isFigure = (value) => /^\d/.test(value);
const shapeOf = (value) => value.replace(/\d/g, "0");
const named = (option) => ({ ...option, names: [option.choice.domain, option.choice.slot, option.choice.value] });

/**
 * A slot's values, weighted by the model's probability, else by where in the dialog they came up.
 * Someone who types has passed over the model's offers, so then a slight probability counts for less than a mention.
 */
function weighted(slot, scene) {
  const likely = scene.alternatives.filter((other) => slotKey(other) === slotKey(slot) && other.value);
  const odds = new Map(likely.map(({ value, p }) => [value, p]));
  const known = scene.vocabulary.values(slot);
  const shapes = new Set(known.slice(0, 20).map(shapeOf));
  const figures = scene.figures.filter((figure) => shapes.has(shapeOf(figure)));
  const elsewhere = new Set([...scene.state.values()].map(({ value }) => value));
  const nearness = (value) =>
    scene.userSays(value) ? 1 : scene.answersSay(value) ? 0.7 : elsewhere.has(value) ? 0.3 : 0;
  const focus = relevance(slot, scene);
  const held = scene.state.get(slotKey(slot))?.value;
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
      isLongShot: !ordinary.has(value) && p < LONG_SHOT_BELOW,
    };
  });
}

/** What was typed as a value, and then the turn's own phrases that begin so. */
function freeValues(typed, scene) {
  const phrases = scene.phrases.filter((phrase) => begins(phrase, typed) && phrase !== typed);
  return [
    { value: typed, note: "new value" },
    ...[...new Set(phrases)].slice(0, 4).map((value) => ({ value, note: "from the text" })),
  ];
}

/** Other values for one slot. */
export function valuesFor(slot, scene) {
  const known = weighted(slot, scene).map((option) => ({ ...option, names: [option.choice.value] }));
  const own = known.find(({ choice }) => choice.value === slot.value);
  if (own?.note) own.weight = 2 + (slot.p ?? 1);
  return (query) => {
    const free = query.trim() ? freeValues(query.trim(), scene) : [];
    const typed = free.map(({ value, note }) => ({ names: [value], note, choice: { ...slot, value } }));
    return shortlist(ranked(known, query), typed);
  };
}

/** The project's slots that `domain` and `name` begin, and whether they spell one in full. */
function slotsFor(domain, name, scene) {
  const fitting = scene.vocabulary.slots.filter((slot) => begins(slot.domain, domain) && begins(slot.slot, name));
  const exact = fitting.filter((slot) => fold(slot.domain) === fold(domain) && fold(slot.slot) === fold(name));
  const likeliest = fitting.toSorted((a, b) => scene.focus.has(b.domain) - scene.focus.has(a.domain)).slice(0, 3);
  return { slots: exact.length ? exact : likeliest, isExact: exact.length > 0 };
}

/** Slots with values: `hot ar no` finds hotel · area · north, and what is not known can be typed in full. */
export function slotValues(scene) {
  const { vocabulary } = scene;
  const known = vocabulary.slots.flatMap((slot) => weighted(slot, scene)).map(named);
  const openings = vocabulary.slots.map(({ domain, slot, description }) => ({
    names: [domain, slot],
    note: "choose a value…",
    description,
    fill: `${domain} ${slot} = `,
    weight: 0.25 + relevance({ domain, slot }, scene),
  }));
  return (query) => {
    const { domain, name, rest: value } = parts(query);
    const found = ranked(value || query.includes("=") ? known : [...known, ...openings], query.replace("=", " "));
    if (!value) return shortlist(found, []);
    const { slots, isExact } = slotsFor(domain, name, scene);
    const typed = slots.flatMap(({ domain, slot }, rank) =>
      freeValues(value, scene)
        .slice(0, rank ? 1 : undefined)
        .map(({ value, note }) => ({ note, choice: { domain, slot, value } })),
    );
    return shortlist(found, [...typed, ...(isExact ? [] : newSlots(domain, name, value, vocabulary))].map(named));
  };
}

/** The slots that selected words could fill, each with the value as that slot's labels spell it. */
export function slotsTaking(text, scene) {
  const figure = scene.spellings.find(([said]) => fold(said) === fold(text))?.[1];
  const options = scene.vocabulary.slots.flatMap(({ domain, slot, description }) => {
    const values = weighted({ domain, slot }, scene);
    const same = values.find(({ choice }) => fold(choice.value) === fold(text) || choice.value === figure);
    const kindred = values.filter(({ choice }) => isFigure(choice.value) === isFigure(figure ?? text)).length;
    // A slot that has had many values of this sort is the likelier to take a new one.
    const weight = same ? 2 + same.weight : relevance({ domain, slot }, scene) + kindred / (kindred + 20);
    const { note = "new value", choice = { domain, slot, value: text } } = same ?? {};
    return named({ note, choice, weight, description });
  });
  return (query) => {
    const [, domain = "", name = ""] = query.trim().match(/^(\S+)\s*(.*)$/s) ?? [];
    const fresh = slotsFor(domain, name, scene).isExact ? [] : newSlots(domain, name, text, scene.vocabulary);
    return shortlist(ranked(options, query), fresh.map(named));
  };
}

/** Acts: `domain act`, then an optional slot, then an optional `= value`. */
export function acts(scene) {
  const { vocabulary, actOdds, answer, focus } = scene;
  const made = new Set(scene.acts.map(actKey));
  const option = (act, note) => ({ names: [act.domain, act.act, act.slot].filter(Boolean), note, choice: act });
  const known = vocabulary.acts.map((act, rank) => {
    const odds = actOdds.get(actKey(act));
    const cues = (focus.has(act.domain) ? 0.5 : 0) + (act.slot && answer.includes(fold(act.slot)) ? 0.3 : 0);
    const weight = made.has(actKey(act)) ? -1 : odds ? 2 + odds : cues + 4 / (10 + rank);
    return { ...option(act, odds ? percent(odds) : ""), weight };
  });
  return (query) => {
    const [, head, value = ""] = query.match(/^([^=]*)(?:=\s*(.*?)\s*)?$/s);
    const { domain, name, rest: slot } = parts(head);
    const typed = name ? typedActs(domain, fold(name), slot, vocabulary).map((act) => option(act, "new act")) : [];
    return shortlist(ranked(known, head), typed).map((one) => ({
      ...one,
      note: value ? `= ${value}` : one.note,
      choice: { ...one.choice, value },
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
