// Finds the words that a value came from. It searches the text itself, so no offsets cross from Python, which counts
// characters differently. `spellings` are the server's [said, meant] pairs, such as ["five", "5"] and ["7 pm", "19:00"].

import { el } from "../ui/dom.js";

const GAP = /[\s'’.-]/g;
// § stands for a cut. Only cased letters and digits continue a word, so that a value is also found in text with no spaces.
const SPLITS_A_WORD = /[\p{LC}\d]§[\p{LC}\d]|\d[:.]§\d|\d§[:.]\d|\u200d§|§(\u200d|\p{Emoji_Modifier})/u;
const ENDING = /^(ly|ern|est|er|e?s)(?!\p{LC})/u;
const LONGEST_LOOSE = 80;

const splitsWord = (text, at) => SPLITS_A_WORD.test(`${text.slice(Math.max(0, at - 2), at)}§${text.slice(at, at + 2)}`);
const literally = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

/** "kings head" also finds "King's Head". A number is taken as it is, since "1 2" is not "12". */
function patternOf(form) {
  if (form.length > LONGEST_LOOSE || !/\p{LC}/u.test(form)) return literally(form);
  return Array.from(form.replace(/^the\s+/i, "").replace(GAP, ""), literally).join(`${GAP.source}{0,2}`);
}

/** Whether two words differ by one letter, or by two that changed places, after the same first one. */
function isTypo(one, other) {
  let [start, end] = [0, 0];
  const shorter = Math.min(one.length, other.length);
  while (start < shorter && one[start] === other[start]) start++;
  while (start + end < shorter && one.at(-1 - end) === other.at(-1 - end)) end++;
  const [a, b] = [one, other].map((word) => word.slice(start, word.length - end));
  return start > 0 && (Math.max(a.length, b.length) < 2 || (a.length === 2 && b === a[1] + a[0]));
}

function misspelled(text, value) {
  if (!/^\p{LC}{6,}$/u.test(value)) return [];
  const near = [...text.matchAll(/\p{LC}+/gu)].filter(([word]) => isTypo(word.toLowerCase(), value.toLowerCase()));
  return near.map(({ 0: word, index }) => [index, index + word.length]);
}

/** The [start, end] of each place where `text` says `value`. */
export function places(text, value, spellings = []) {
  const forms = [value, ...spellings.filter(([, meant]) => meant === value).map(([said]) => said)];
  const pattern = forms.map(patternOf).filter(Boolean).join("|");
  if (!pattern) return [];
  const found = [...text.matchAll(new RegExp(pattern, "gi"))].flatMap(({ 0: said, index: start }) => {
    let end = start + said.length;
    if (said.length > 3) end += text.slice(end, end + 4).match(ENDING)?.[0].length ?? 0;
    return splitsWord(text, start) || splitsWord(text, end) ? [] : [[start, end]];
  });
  return found.length ? found : misspelled(text, value);
}

/** `text` as nodes, with a mark wherever it says one of `values`. Of two that overlap, the first and longest wins. */
export function marked(text, values, spellings) {
  const found = values.flatMap((value) =>
    places(text, value, spellings).map(([start, end]) => ({ start, end, value })),
  );
  const nodes = [];
  let done = 0;
  for (const { start, end, value } of found.sort((a, b) => a.start - b.start || b.end - a.end)) {
    if (start < done) continue;
    nodes.push(text.slice(done, start), el("mark", { "data-value": value }, text.slice(start, end)));
    done = end;
  }
  return [...nodes, text.slice(done)];
}
