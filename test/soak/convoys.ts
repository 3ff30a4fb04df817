import { statSync } from "node:fs";
import { join } from "node:path";
import { formulaOf } from "../support/rig.ts";
import { chanceFor } from "./chance.ts";

export const WORKER = join(import.meta.dirname, "worker.sh");

/** Pours a random convoy. One that is `runOnly` has no gates, and the agents only look at it. */
export async function pourConvoy(soak, { length, runOnly = false }) {
  const title = `soak ${++soak.poured}`;
  const steps = randomSteps(chanceFor(soak.seed, title), length, !runOnly);
  const file = soak.rig.write(`../${title}.json`, formulaOf(steps));
  let mol: string;
  while (!mol) {
    mol = (await soak.attempt("pour", file, "--title", title))?.mol;
    // A pour that failed may have landed.
    mol ??= (await soak.ask("list", "--all")).convoys.find((convoy) => convoy.title === title)?.mol;
  }
  const idOf = (key) => key && `${mol}.${key.slice(1)}`;
  const poured = steps.map(({ id, needs, type, convoy }) => [
    idOf(id),
    {
      mol,
      needs: needs.map(idOf),
      isGate: type === "human",
      rework: idOf(convoy.rework),
      use: convoy.run ? "command" : !type && !convoy.readonly && "agent",
    },
  ]);
  const traffic = { openings: length / 2, visitors: 0, leftAt: Date.now() };
  return { mol, runOnly, steps: Object.fromEntries(poured), done: 0, movedAt: Date.now(), ...traffic };
}

/** Wide, so that many agents have work at once. */
function randomSteps(chance, length: number, withGates: boolean) {
  return Array.from({ length }, (_, index) => {
    const id = `s${index + 1}`;
    const earlier = () => `s${chance.below(index) + 1}`;
    const needs = index < length / 4 ? [] : [...new Set([earlier(), earlier()])];
    if (withGates && needs.length > 0 && index % 8 === 4) {
      return { id, needs, type: "human", convoy: { rework: needs[0], max_rework: 1 } };
    }
    // The step after a gate always needs it, so that every gate holds something back.
    if (withGates && index % 8 === 5) needs.push(...[`s${index}`].filter((gate) => !needs.includes(gate)));
    return {
      id,
      needs,
      convoy: index % 4 === 1 ? { run: 'sh "$SOAK_WORKER" command' } : { readonly: chance.oneIn(2) },
    };
  });
}

/** A limit for `ulimit -f`. On the local store it tears the next row. On beads, only convoy's own files can meet it. */
export function tightLimit({ rig }, { mol }, chance) {
  const stored = statSync(join(rig.dir, `.convoy/state/open/${mol}.jsonl`), { throwIfNoEntry: false });
  return Math.floor((stored?.size ?? 0) / 512) + chance.below(4);
}

/** The steps as poured, with what the store now says of them. Only a result that is not the present one needs `show`. */
export async function storedSteps(soak, { mol, steps }) {
  const status = await soak.ask("status", mol);
  const stored = {};
  for (const [id, poured] of Object.entries<object>(steps)) {
    const result = status.steps.find((step) => step.id === id)?.result;
    const hasPast = soak.history.offers.some((offer) => offer.step === id && offer.result !== result);
    stored[id] = { ...poured, result, history: hasPast ? (await soak.ask("show", id)).history : [] };
  }
  return { stored, verdict: status.verdict };
}
