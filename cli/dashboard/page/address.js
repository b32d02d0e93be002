// Whatever the user has chosen is kept after the "#", so that reloading, Back and a copied link all work.
// docs/dashboard.md lists the parts.

let last = { hash: null };

// Each square of a long list asks, so it is parsed only when it has changed.
export function address() {
  const { hash } = location;
  if (hash !== last.hash) last = { hash, parts: Object.fromEntries([...new URLSearchParams(hash.slice(1))].filter(([, value]) => value)) };
  return last.parts;
}

function format(parts) {
  const given = Object.entries(parts).filter(([, value]) => value);
  return `#${new URLSearchParams(given).toString().replaceAll("%2F", "/")}`;
}

// The present address with `changes`, in which null and "" remove a part.
export const link = (changes) => format({ ...address(), ...changes });

// A refused message has the id of another job, so its address also has its mark in the stream of ended jobs.
export const jobKey = ({ run, id, refused, mark }) => (refused ? `${run}/${id}/${mark}` : `${run}/${id}`);

// Entry numbers start again where Redis has lost its data, so the time is part of a dead letter's address.
export const letterKey = ({ entry, died_ms: diedMs }) => `${entry}-${diedMs}`;

export const jobLink = (job) => link({ job: jobKey(job), letter: null });
export const letterLink = (letter) => link({ letter: letterKey(letter), job: null });
export const closeLink = () => link({ job: null, letter: null, part: null });

// With null, the link to the whole queue. Of all that was chosen, only the period goes along.
export const runLink = (run) => format({ period: address().period, run });
