// The context of the turn being edited, by which the type-ahead ranks its options.

import { places } from "./highlights.js";
import { actKey, candidates, itemsOf, trace } from "./labels.js";

const LONGEST_PHRASE = 5;
const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });

/** Every run of a few words in `text`, shortest first from each word. */
function phrasesOf(text) {
  const words = [...segmenter.segment(text)].filter(({ isWordLike }) => isWordLike);
  return words.flatMap(({ index: start }, at) =>
    words.slice(at, at + LONGEST_PHRASE).map(({ index, segment }) => text.slice(start, index + segment.length)),
  );
}

export function contextOf({ task, turns }, index, vocabulary) {
  const { user, system } = task.turns[index];
  const asked = task.turns[index - 1];
  const spellings = [task.turns[index], asked].flatMap((turn) => turn?.spellings ?? []);
  const answers = [asked?.system, system].join("\n");
  const { proposal, acts } = turns[index];
  const { after } = trace(turns)[index];
  const recent = turns.slice(0, index + 1).findLast(({ changes }) => changes.length)?.changes ?? [];
  const saidIn = (text) => {
    const folded = text.toLowerCase();
    const meant = new Set(spellings.map(([, meant]) => meant));
    return (value) =>
      (meant.has(value) || folded.includes(value.toLowerCase())) && places(text, value, spellings).length > 0;
  };
  const ownValues = new Set(itemsOf(turns).map(({ value }) => value));
  const dialogSays = saidIn(task.turns.flatMap(({ user, system }) => [user, system]).join("\n"));
  const labeled = [...recent, ...acts, ...(turns[index - 1]?.acts ?? [])];
  const figures = `${user}\n${answers}`.match(/\d+([:./-]\d+)*/g) ?? [];
  return {
    vocabulary,
    acts,
    spellings,
    state: after,
    userSays: saidIn(user),
    answersSay: saidIn(answers),
    dialogHas: (value) => ownValues.has(value) || dialogSays(value),
    answer: system.toLowerCase(),
    phrases: [user, system, asked?.system ?? ""]
      .flatMap(phrasesOf)
      .filter((phrase) => !/[,.!?;](\s|$)|\n/.test(phrase)),
    figures: [...new Set([...spellings.map(([, meant]) => meant), ...figures])],
    // The domains under discussion.
    focus: new Set([...labeled.map(({ domain }) => domain), ...vocabulary.domains.filter(saidIn(user))]),
    alternatives: proposal?.alternatives ?? [],
    actOdds: new Map(candidates(turns[index], "acts").map((act) => [actKey(act), act.p])),
  };
}
