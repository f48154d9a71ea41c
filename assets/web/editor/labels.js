// The labels of the open dialog, as pure functions of a list of turns. Nothing here knows the page or the server.
//
// The list has one more entry than the dialog has turns. That last one holds the labels of the whole dialog, and is
// edited, proposed and undone like any other. A turn holds what it *changes* in the state, and whole states are
// derived, so a correction carries forward by itself:
//   changes   [{domain, slot, value, p, mine}]; the empty value withdraws the slot
//   acts      [{domain, act, slot, value, p, mine}]
//   intents   [{intent, p, mine}]
//   labels    [{label, value, p, mine}]
//   stored    {state}: whether its state came from the database, and not from a model
//   open      the layers that a proposal may fill
//   touched   whether the person has edited this turn
//   proposal  what a model last put on it, or null
//   awaited   whether its first proposal is still on its way

const DOUBT_BELOW = 0.7;
const OFFER_FROM = 0.08;
const MOST_OFFERS = 4;

// The layers whose labels are plain lists. A proposal has the runners-up of each as `other_acts` and so on.
const LISTS = ["acts", "intents", "labels"];
export const TURN_LAYERS = ["intents", "state", "acts"];
const LAYERS = [...TURN_LAYERS, "labels"];

export const slotKey = ({ domain, slot }) => JSON.stringify([domain, slot]);
export const actKey = ({ domain, act, slot }) => JSON.stringify([domain, act, slot]);
export const isDoubtful = (chip) => chip.p != null && chip.p < DOUBT_BELOW;

/** An item of any layer, without the editor's marks. */
export const bare = ({ domain, act, slot, intent, label, value }) => ({ domain, act, slot, intent, label, value });
export const itemKey = (item) => JSON.stringify(bare(item));
export const layerOf = ({ act, intent, label }) => (act ? "acts" : intent ? "intents" : label ? "labels" : "state");

const subjectKey = (item) => itemKey({ ...item, value: undefined });
const bareValue = ({ domain, slot, value }) => ({ domain, slot, value });
const toState = (values) => new Map(values.map((value) => [slotKey(value), value]));
const byLayer = (layers, make) => Object.fromEntries(layers.map((layer) => [layer, make(layer)]));
// The fields of a turn, or of a proposal, that hold items.
const FIELDS = ["changes", ...LISTS];
const mapItems = (turn, change) => byLayer(FIELDS, (field) => change(turn[field] ?? []));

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

const isOpen = ({ touched, open }) => !touched && open.length > 0;
const lacksOffers = ({ proposal }) => Boolean(proposal) && !proposal.alternatives;
export const isAwaited = (turn) => Boolean(turn.awaited) && isOpen(turn);

function withProposal(turn, proposal) {
  const taken = { ...turn, proposal, awaited: false };
  // The dialog's labels depend on its text alone, so they are proposed once, beside any that are stored.
  if (turn.open.includes("labels")) return { ...taken, open: [], labels: [...turn.labels, ...proposal.labels] };
  const fields = turn.open.map((layer) => (layer === "state" ? "changes" : layer));
  return { ...taken, ...byLayer(fields, (field) => proposal[field]) };
}

/** A task's stored labels by layer: each turn's, and then the whole dialog's. Null means not labeled. */
export function storedLabels(task) {
  const none = byLayer(LAYERS, () => null);
  const turns = task.turns.map((turn) => ({ ...none, ...byLayer(TURN_LAYERS, (layer) => turn[layer]) }));
  return [...turns, { ...none, labels: task.labels }];
}

export function fromTask(task) {
  const stored = storedLabels(task);
  const turns = stored.map((own, index) => {
    const isLacking = (layer) =>
      index < task.turns.length ? layer !== "labels" && !own[layer] : layer === "labels" && task.lacks_labels;
    const turn = {
      ...mapItems(own, (items) => items),
      stored: { state: own.state !== null },
      open: task.layers.filter(isLacking),
      touched: false,
      proposal: null,
      awaited: task.wants_proposals,
    };
    return task.proposals[index] && isOpen(turn) ? withProposal(turn, task.proposals[index]) : turn;
  });
  const wanted = stored.map(({ state }) => toState(state ?? []));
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
    return lacksOffers(turn) ? { ...turn, proposal: { ...proposal, ...turn.proposal } } : turn;
  });
  return pinStored(fresh, wanted);
}

/** What a proposal put on its turn, without the runners-up. */
function asShown(proposal) {
  return (
    proposal && { ...mapItems(proposal, (items) => items), model: proposal.model, confidence: proposal.confidence }
  );
}

/** The turns without the model's runners-up. */
export const withoutOffers = (turns) => turns.map((turn) => ({ ...turn, proposal: asShown(turn.proposal) }));

/** Every item that the turns hold, but for withdrawals. */
export const itemsOf = (turns) =>
  turns.flatMap((turn) => [...turn.changes.filter(({ value }) => value), ...LISTS.flatMap((layer) => turn[layer])]);

/** Delete the items that are `unwanted`. A slot keeps whatever value it had before. */
export function without(turns, unwanted) {
  return turns.map((turn) => {
    const kept = mapItems(turn, (items) => items.filter((item) => !unwanted(item)));
    return itemsOf([turn]).some(unwanted) ? { ...turn, ...kept, touched: true } : turn;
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

/** Replace the act, intent or dialog label `old` with `item`. Either may be null, to add or to delete. */
export function setItem(turns, index, old, item) {
  const layer = layerOf(old ?? item);
  // A dialog has one value of each label, while an answer may make one act with several.
  const keyOf = layer === "labels" ? subjectKey : itemKey;
  const same = (one, other) => other && keyOf(one) === keyOf(other);
  const rest = turns[index][layer].filter((other) => same(other, old) || !same(other, item));
  return edit(turns, index, { [layer]: swap(rest, (other) => same(other, old), item && bare(item)) });
}

/** Accept a chip as it stands, so that it is no longer doubtful and no new proposal replaces its turn. */
export function accept(turns, index, item) {
  const vouched = (items) => items.map((other) => (other === item ? { ...other, p: null, mine: true } : other));
  return edit(turns, index, mapItems(turns[index], vouched));
}

/** What the model proposed for one of a turn's plain layers, and its runners-up. Each has its probability, `p`. */
export const candidates = ({ proposal }, layer) => [
  ...(proposal?.[layer] ?? []),
  ...(proposal?.[`other_${layer}`] ?? []),
];

/** The values, acts and intents that the model proposed or nearly proposed for a turn, and the turn does not have. */
export function runnersUp(turn, { before, after }) {
  const { proposal, open } = turn;
  if (!proposal) return [];
  const proposed = FIELDS.flatMap((field) => proposal[field] ?? []);
  const made = new Set(proposed.map(itemKey));
  const values = (proposal.alternatives ?? []).filter((item) => alters(before, item) && !made.has(itemKey(item)));
  const isWanted = (item) => open.includes(layerOf(item));
  const likeliest = [...values, ...LISTS.flatMap((layer) => proposal[`other_${layer}`] ?? [])]
    .filter((item) => isWanted(item) && item.p >= OFFER_FROM)
    .sort((a, b) => b.p - a.p);
  const held = new Set(LISTS.flatMap((layer) => turn[layer]).map(subjectKey));
  const isMissing = (item) => (layerOf(item) === "state" ? alters(after, item) : !held.has(subjectKey(item)));
  return [...proposed.filter(isWanted), ...likeliest.slice(0, MOST_OFFERS)].filter(isMissing);
}

/** The labels on screen, with whole states, as the server takes them. It leaves a layer that is null as it is stored. */
export function labels(turns, layers) {
  return trace(turns).map(({ after }, index) => {
    const itemsIn = (layer) => (layer === "state" ? [...after.values()] : turns[index][layer].map(bare));
    return byLayer(LAYERS, (layer) => (layers.includes(layer) ? itemsIn(layer) : null));
  });
}

/** The labels that a model may build on: all up to `edited`, and later ones that are not its own. */
export function settled(turns, layers, edited) {
  return labels(turns, layers).map((own, index) => {
    const { awaited, touched, open } = turns[index];
    const isSeen = (index <= edited && !awaited) || touched;
    // The dialog's labels are left out, so that the runners-up of those that were proposed can be had again.
    return { ...own, ...byLayer([...(isSeen ? [] : open), "labels"], () => null) };
  });
}

/** What each turn's proposal was, as the server records it beside the labels. */
export const proposalsShown = (turns) => turns.map(({ proposal }) => asShown(proposal));

/** Whether the turns have exactly the labels `others` in these layers. An empty layer may be stored as none. */
export function matches(turns, layers, others) {
  const canonical = (own, index) => {
    const held = layers.filter((layer) => (layer === "labels") === (index === turns.length - 1));
    return JSON.stringify(held.map((layer) => (own[layer] ?? []).map(itemKey).sort()));
  };
  return labels(turns, layers).every((own, index) => canonical(own, index) === canonical(others[index], index));
}
