// What the type-ahead offers for a query. An option is {names, note, choice}, or {names, note, fill} if it only
// completes the query. `context` is {vocabulary, text, alternatives} for the turn being edited.

import { percent } from "./dom.js";
import { actKey, slotKey } from "./labels.js";

const SHOWN = 8;

const fold = (text) => text.trim().toLowerCase();
const wordsOf = (text) => text.split(/\s+/).filter(Boolean);
const begins = (name, typed) => fold(name).startsWith(fold(typed));

/** 0 unless each typed word begins a word of `names`, in order. Whole words score more than beginnings. */
function fit(typed, names) {
  const words = names.flatMap((name) => wordsOf(fold(name)));
  let next = 0;
  let score = 1;
  for (const word of typed) {
    const at = words.findIndex((other, index) => index >= next && other.startsWith(word));
    if (at < 0) return 0;
    score += words[at] === word ? 1 : 0;
    next = at + 1;
  }
  return score + (typed.length && next === words.length ? 0.5 : 0);
}

export function ranked(options, query) {
  const typed = wordsOf(fold(query));
  return options
    .map((option) => ({ option, score: fit(typed, option.names) }))
    .filter(({ score }) => score)
    .sort((a, b) => b.score - a.score || (b.option.weight ?? 0) - (a.option.weight ?? 0))
    .map(({ option }) => option);
}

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

function domainsFor(typed, vocabulary) {
  const known = vocabulary.domains.filter((domain) => begins(domain, typed));
  const exact = known.find((domain) => fold(domain) === fold(typed));
  return exact ? [exact] : [...known.slice(0, 1), typed];
}

/** A slot's values, weighted by the model's probability, else by whether the turn's text has them. */
function weighted(slot, { vocabulary, text, alternatives }) {
  const likely = alternatives.filter((other) => slotKey(other) === slotKey(slot) && other.value);
  const odds = new Map(likely.map(({ value, p }) => [value, p]));
  const said = fold(text);
  return [...new Set([...odds.keys(), ...vocabulary.values(slot)])].map((value) => ({
    choice: { domain: slot.domain, slot: slot.slot, value },
    note: odds.has(value) ? percent(odds.get(value)) : "",
    weight: (odds.has(value) ? 2 + odds.get(value) : 0) + (!odds.has(value) && said.includes(fold(value)) ? 1 : 0),
  }));
}

/** Other values for one slot. */
export function valuesFor(slot, query, context) {
  const known = weighted(slot, context).map((option) => ({ ...option, names: [option.choice.value] }));
  const value = query.trim();
  const typed = value ? [{ names: [value], note: "new value", choice: { ...slot, value } }] : [];
  return shortlist(ranked(known, query), typed);
}

/** Slots with values: `hot ar no` finds hotel · area · north, and what is not known can be typed in full. */
export function slotValues(query, context) {
  const { vocabulary } = context;
  const named = (option) => ({ ...option, names: [option.choice.domain, option.choice.slot, option.choice.value] });
  const { domain, name, rest: value } = parts(query);
  const known = vocabulary.slots.flatMap((slot) => weighted(slot, context)).map(named);
  const slots = vocabulary.slots.map(({ domain, slot }) => ({
    names: [domain, slot],
    note: "choose a value…",
    fill: `${domain} ${slot} = `,
    weight: 0.5,
  }));
  if (!value) return shortlist(ranked(query.includes("=") ? known : [...known, ...slots], query.replace("=", " ")), []);

  const fitting = vocabulary.slots.filter((slot) => begins(slot.domain, domain) && begins(slot.slot, name));
  const exact = fitting.filter((slot) => fold(slot.domain) === fold(domain) && fold(slot.slot) === fold(name));
  const targets = exact.length ? exact : fitting.slice(0, 3);
  const typed = targets.map((slot) => named({ note: "new value", choice: { ...slot, value } }));
  if (!exact.length && name) {
    for (const other of domainsFor(domain, vocabulary)) {
      const note = vocabulary.domains.includes(other) ? "new slot" : "new domain";
      typed.push(named({ note, choice: { domain: other, slot: name, value } }));
    }
  }
  return shortlist(ranked(known, query.replace("=", " ")), typed);
}

/** Acts: `domain act`, then an optional slot, then an optional `= value`. */
export function acts(query, { vocabulary, text }) {
  const [, head, value = ""] = query.match(/^([^=]*)(?:=\s*(.*?)\s*)?$/s);
  const option = (act, note) => ({
    names: [act.domain, act.act, act.slot].filter(Boolean),
    note,
    choice: { ...act, value },
    weight: [act.domain, act.slot].filter((name) => name && fold(text).includes(fold(name))).length,
  });
  const known = ranked(
    vocabulary.acts.map((act) => option(act, value && `= ${value}`)),
    head,
  );
  const { domain, name, rest: slot } = parts(head);
  const typed = (name ? domainsFor(domain, vocabulary) : []).map((domain) => ({ domain, act: fold(name), slot }));
  const keys = new Set(vocabulary.acts.map(actKey));
  return shortlist(
    known,
    typed.map((act) => option(act, keys.has(actKey(act)) ? "" : "new act")),
  );
}
