// How typed letters find an option: `hot ar no`, `hoarn` and `north` all find hotel · area · north.

// Scripts that are written without spaces, where a word may begin anywhere.
const UNSPACED = /^[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u;
const LONGEST_RUN = 8;

export const fold = (text) => text.trim().toLowerCase();
export const begins = (name, typed) => fold(name).startsWith(fold(typed));

export const wordsOf = (text) =>
  fold(text)
    .normalize("NFD")
    .replace(/[\u0300-\u036f]/g, "")
    .split(/[\s_]+/)
    .filter(Boolean);

/**
 * 0 unless each typed word begins one of `words`, in order. Whole words score more than beginnings.
 * `value` holds the last few of them, if those are a slot's value.
 */
function fit(typed, words, value) {
  let next = 0;
  let score = 1;
  for (const word of typed) {
    const isInside = UNSPACED.test(word);
    const at = words.findIndex(
      (other, index) => index >= next && (isInside ? other.includes(word) : other.startsWith(word)),
    );
    if (at < 0) return 0;
    score += words[at] === word ? 1 : 0;
    next = at + 1;
  }
  // One letter that begins a name's last word says little, but a query that runs to its end is likely meant for it.
  const isFinished = next === words.length && (typed.length > 1 || score > 1);
  // After a domain and a slot, any word of a value will do: `st` means Stansted Airport as much as New Street.
  const namesValue = typed.length > 2 && next > words.length - value.length;
  const spellsValue = value.length > 0 && typed.slice(-value.length).join(" ") === value.join(" ");
  return score + (isFinished || namesValue ? 0.5 : 0) + (spellsValue ? 0.25 : 0);
}

/** Whether `run` is the beginnings of the first few `words`, typed with no spaces. */
function runsTogether(run, [word = "", ...rest]) {
  for (let length = 1; length <= run.length && word[length - 1] === run[length - 1]; length++) {
    if (length === run.length || runsTogether(run.slice(length), rest)) return true;
  }
  return false;
}

/**
 * The options {names, weight} that fit the query: the closest first, and among equals the weightiest.
 * One for a slot's value also has {value, typedWeight, isUnlikely}, which count once something is typed.
 */
export function ranked(options, query) {
  const typed = wordsOf(query);
  const run = typed.length === 1 && typed[0].length <= LONGEST_RUN && typed[0];
  const scoreOf = (option) => {
    option.words ??= option.names.flatMap(wordsOf);
    option.valueWords ??= wordsOf(option.value ?? "");
    const score = fit(typed, option.words, option.valueWords) || (run && runsTogether(run, option.words) ? 1 : 0);
    return score && typed.length && option.isUnlikely ? 0.5 : score;
  };
  const weightOf = ({ weight = 0, typedWeight = weight }) => (typed.length ? typedWeight : weight);
  return options
    .map((option) => ({ option, score: scoreOf(option) }))
    .filter(({ score }) => score)
    .sort((a, b) => b.score - a.score || weightOf(b.option) - weightOf(a.option))
    .map(({ option }) => option);
}
