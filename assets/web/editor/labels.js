// The labels of the open dialog, as pure functions of a list of turns. Nothing here knows the page or the server.
//
// A turn holds what it *changes*, and whole states are derived, so a correction carries forward by itself:
//   changes   [{domain, slot, value, p, mine}]; the empty value withdraws the slot
//   acts      [{domain, act, slot, value, p, mine}]
//   stored    {state, acts}: which of the two came from the database, and not from a model
//   touched   whether the person has edited this turn
//   proposal  what a model last put on it, or null
//   awaited   whether its first proposal is still on its way

const DOUBT_BELOW = 0.7;
const OFFER_FROM = 0.08;
const MOST_OFFERS = 4;

export const slotKey = ({ domain, slot }) => JSON.stringify([domain, slot]);
export const actKey = ({ domain, act, slot }) => JSON.stringify([domain, act, slot]);
export const isDoubtful = (chip) => chip.p != null && chip.p < DOUBT_BELOW;

const bareValue = ({ domain, slot, value }) => ({ domain, slot, value });
const bareAct = ({ domain, act, slot, value }) => ({ domain, act, slot, value });
const toState = (values) => new Map(values.map((value) => [slotKey(value), value]));

function applied(state, changes) {
  const next = new Map(state);
  for (const change of changes) {
    if (change.value) next.set(slotKey(change), bareValue(change));
    else next.delete(slotKey(change));
  }
  return next;
}

const alters = (state, change) => (state.get(slotKey(change))?.value ?? "") !== change.value;

function difference(before, after) {
  const withdrawn = [...before.values()].filter((old) => !after.has(slotKey(old)));
  return [...after.values(), ...withdrawn.map((old) => ({ ...old, value: "" }))].filter((c) => alters(before, c));
}

/** For each turn: the state before and after it, and those of its changes that have an effect. */
export function trace(turns) {
  let state = new Map();
  return turns.map((turn) => {
    const before = state;
    state = applied(before, turn.changes);
    return { before, after: state, changes: turn.changes.filter((change) => alters(before, change)) };
  });
}

/** Restate the changes of stored turns, so that their whole states are `wanted` whatever comes before them. */
function pinStored(turns, wanted) {
  let state = new Map();
  return turns.map((turn, index) => {
    let { changes } = turn;
    if (turn.stored.state) {
      const own = toState(changes);
      changes = difference(state, wanted[index]).map((change) => ({ ...own.get(slotKey(change)), ...change }));
    }
    state = applied(state, changes);
    return { ...turn, changes };
  });
}

const isOpen = ({ touched, stored }) => !touched && !(stored.state && stored.acts);
const lacksOffers = ({ proposal }) => Boolean(proposal) && !proposal.alternatives;
export const isAwaited = (turn) => Boolean(turn.awaited) && isOpen(turn);

function withProposal(turn, proposal) {
  return {
    ...turn,
    proposal,
    awaited: false,
    changes: turn.stored.state ? turn.changes : proposal.changes,
    acts: turn.stored.acts ? turn.acts : proposal.acts,
  };
}

export function fromTask(task) {
  const turns = task.turns.map(({ state, acts }, index) => {
    const stored = { state: state !== null, acts: acts !== null };
    const awaited = task.wants_proposals;
    const turn = { changes: [], acts: acts ?? [], stored, touched: false, proposal: null, awaited };
    return task.proposals[index] && isOpen(turn) ? withProposal(turn, task.proposals[index]) : turn;
  });
  const wanted = task.turns.map(({ state }) => toState(state ?? []));
  return pinStored(turns, wanted);
}

/** The index of the first turn that `refresh` would change, or -1. */
export function firstToPropose(turns, edited) {
  return turns.findIndex((turn, index) => (index > edited && isOpen(turn)) || isAwaited(turn) || lacksOffers(turn));
}

/**
 * Take new proposals on the turns after `edited` and on those that await one, except where a person has edited
 * them or they were stored. Other turns take only the runners-up, if they lack them. With no proposals, none is awaited any more.
 */
export function refresh(turns, proposals, edited) {
  const wanted = trace(turns).map(({ after }) => after);
  const fresh = turns.map((turn, index) => {
    const proposal = proposals[index];
    if (!proposal) return proposals.length ? turn : { ...turn, awaited: false };
    if (isOpen(turn) && (index > edited || turn.awaited)) return withProposal(turn, proposal);
    const { alternatives, other_acts } = proposal;
    return lacksOffers(turn) ? { ...turn, proposal: { ...turn.proposal, alternatives, other_acts } } : turn;
  });
  return pinStored(fresh, wanted);
}

/** The turns without the model's runners-up. */
export function withoutOffers(turns) {
  const bare = ({ alternatives, other_acts, ...proposal }) => proposal;
  return turns.map((turn) => ({ ...turn, proposal: turn.proposal && bare(turn.proposal) }));
}

/** Every value and act that the turns hold. */
export const itemsOf = (turns) => turns.flatMap(({ changes, acts }) => [...changes.filter((c) => c.value), ...acts]);

/** Delete the values and acts that are `unwanted`. A slot keeps whatever value it had before. */
export function without(turns, unwanted) {
  return turns.map((turn) => {
    const [changes, acts] = [turn.changes, turn.acts].map((items) => items.filter((item) => !unwanted(item)));
    return itemsOf([turn]).some(unwanted) ? { ...turn, changes, acts, touched: true } : turn;
  });
}

const edit = (turns, index, fields) => turns.with(index, { ...turns[index], ...fields, touched: true });

/** Put `item` where `old` was, or at the end. With no item, remove `old`. */
function swap(items, isOld, item) {
  const at = items.findIndex(isOld);
  const added = item ? [{ ...item, mine: true }] : [];
  return at < 0 ? [...items, ...added] : items.toSpliced(at, 1, ...added);
}

/** Set a slot at this turn. The empty value withdraws it, and null leaves it as the turn before had it. */
export function setValue(turns, index, slot, value) {
  const change = value === null ? null : bareValue({ ...slot, value });
  const changes = swap(turns[index].changes, (old) => slotKey(old) === slotKey(slot), change);
  const edited = edit(turns, index, { changes });
  if (turns[index].stored.state) return edited;
  // Correcting a proposal must not change the states that a person stored on later turns.
  const wanted = trace(turns).map(({ after }) => after);
  return pinStored(edited, wanted);
}

/** Replace the act `old` with `act`. Either may be null, to add or to delete. */
export function setAct(turns, index, old, act) {
  const same = (one, other) => other && actKey(one) === actKey(other) && one.value === other.value;
  const rest = turns[index].acts.filter((other) => same(other, old) || !same(other, act));
  return edit(turns, index, { acts: swap(rest, (other) => same(other, old), act && bareAct(act)) });
}

/** Accept a chip as it stands, so that it is no longer doubtful and no new proposal replaces its turn. */
export function accept(turns, index, item) {
  const vouched = (items) => items.map((other) => (other === item ? { ...other, p: null, mine: true } : other));
  return edit(turns, index, { changes: vouched(turns[index].changes), acts: vouched(turns[index].acts) });
}

/** What the model proposed or nearly proposed for a turn, and the turn does not have: {changes, acts}. */
export function runnersUp({ proposal, acts, stored }, { before, after }) {
  if (!proposal) return { changes: [], acts: [] };
  const proposed = toState(proposal.changes);
  const isProposed = (item) => proposed.get(slotKey(item))?.value === item.value;
  const { alternatives = [] } = proposal;
  const values = stored.state ? [] : alternatives.filter((item) => alters(before, item) && !isProposed(item));
  const others = stored.acts ? [] : (proposal.other_acts ?? []);
  const likeliest = [...values, ...others].filter(({ p }) => p >= OFFER_FROM).sort((a, b) => b.p - a.p);
  const offered = (items) => likeliest.slice(0, MOST_OFFERS).filter((item) => items.includes(item));
  const made = new Set(acts.map(actKey));
  return {
    changes: stored.state ? [] : [...proposal.changes, ...offered(values)].filter((item) => alters(after, item)),
    acts: stored.acts ? [] : [...proposal.acts, ...offered(others)].filter((item) => !made.has(actKey(item))),
  };
}

/** The labels on screen, with whole states, as the server takes them. */
export function labels(turns) {
  return trace(turns).map(({ after }, index) => ({
    state: [...after.values()],
    acts: turns[index].acts.map(bareAct),
  }));
}

/** The labels that a model may build on: all up to `edited`, and later ones that are not its own. */
export function settled(turns, edited) {
  return labels(turns).map(({ state, acts }, index) => {
    const seen = (index <= edited && !turns[index].awaited) || turns[index].touched;
    const { stored } = turns[index];
    return { state: seen || stored.state ? state : null, acts: seen || stored.acts ? acts : null };
  });
}

/** What each turn's proposal was, as the server records it beside the labels. */
export function proposalsShown(turns) {
  const bare = ({ changes, acts, model, confidence }) => ({ changes, acts, model, confidence });
  return turns.map(({ proposal }) => proposal && bare(proposal));
}

/** Whether the turns have exactly the labels `others`. A project with no acts stores none for an empty list. */
export function matches(turns, others) {
  const canonical = ({ state, acts }) =>
    JSON.stringify([
      state?.map((value) => slotKey(value) + value.value).sort(),
      (acts ?? []).map((act) => actKey(act) + act.value).sort(),
    ]);
  return labels(turns).every((label, index) => canonical(label) === canonical(others[index]));
}
