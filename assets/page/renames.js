// The open dialog's labels, put through the schema's renames by the rules of storage/names.py.
//
// A name is [domain, act, slot, value], where null stands for anything.

import { actKey, difference, slotKey, toState, trace } from "./labels.js";

const PARTS = ["domain", "act", "slot", "value"];

export const covers = (name, item) => PARTS.every((part, at) => name[at] === null || name[at] === item[part]);

/** The turns after one rename, and the values that `lost` their slot to another in a merge. */
export function renamed(turns, rename) {
  const parts = Object.fromEntries(PARTS.map((part, at) => [part, rename.new[at]]).filter(([, name]) => name !== null));
  const move = (item) => (covers(rename.old, item) ? { ...item, ...parts } : item);
  const lost = [];

  function moveState(state) {
    const moved = new Map();
    for (const item of state.values()) {
      const key = slotKey(move(item));
      const holder = key === slotKey(item) ? undefined : state.get(key);
      if (!holder) moved.set(key, move(item));
      else if (holder.value !== item.value) lost.push(item);
    }
    return moved;
  }

  function moveActs(acts) {
    const isAlike = (one, other) => actKey(one) === actKey(other) && one.value === other.value;
    const staying = acts.filter((act) => !covers(rename.old, act));
    return acts.filter((act) => staying.includes(act) || !staying.some((other) => isAlike(other, move(act)))).map(move);
  }

  const moveProposal = (proposal) => ({
    ...proposal,
    changes: proposal.changes.map(move),
    acts: moveActs(proposal.acts),
    alternatives: proposal.alternatives.map(move),
    other_acts: proposal.other_acts?.map(move),
  });

  const states = [new Map(), ...trace(turns).map(({ after }) => moveState(after))];
  const restated = turns.map((turn, index) => {
    const [before, after] = states.slice(index);
    const holds = (change) => (after.get(slotKey(change))?.value ?? "") === change.value;
    const own = toState(turn.changes.map(move).filter(holds));
    const changes = [...own.values(), ...difference(before, after).filter((change) => !own.has(slotKey(change)))];
    return { ...turn, changes, acts: moveActs(turn.acts), proposal: turn.proposal && moveProposal(turn.proposal) };
  });
  return { turns: restated, lost };
}
