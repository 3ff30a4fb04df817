import fc from "fast-check";
import { expect, test } from "vitest";
import { chanceFor } from "../soak/chance.ts";
import { repositoryRig } from "../support/repository.ts";
import { onBothStores, rulesOn } from "../support/rig.ts";
import { games } from "./games.ts";
import { play } from "./play.ts";
import { MOVES, TreeGame } from "./tree.ts";

const seed = Number(process.env.CONVOY_TEST_SEED ?? 1);
const numRuns = Number(process.env.CONVOY_TEST_RUNS ?? 1);

/** Each invariant put to the test at least once. */
const ESSENTIAL = [
  "claim: held",
  "claim: not_ready, behind a gate",
  "done: not_holder, held by another",
  "done: already_closed",
  "approve: accepted",
  "approve: not_ready, it was rejected",
  "reject: rework",
];

const FURTHER = [
  "next: accepted",
  "claim: accepted",
  "claim: not_ready",
  "done: and claim",
  "done: repeated",
  "done: outdated",
  "done: outdated, repeated after a rework",
  "add: beside a gate",
  "done: added beside a gate",
  "done: not_holder, put out",
  "done: not_holder, wrong token",
  "done: not_an_approval",
  "unclaim: forced",
  "fail: accepted",
  "skip: accepted",
  "skip: wrong_kind",
  "retry: accepted",
  "retry: a gate",
  "reopen: under a claim",
  "add: accepted",
  "reject: no rework left",
  "cancel: accepted",
];

// A move on beads costs several times as much.
const SIZES = {
  local: { convoys: 3, turns: 24, wanted: [...ESSENTIAL, ...FURTHER] },
  beads: { convoys: 1, turns: 18, wanted: ESSENTIAL },
};

onBothStores("random moves by three holders", (store) => {
  test("are answered as the reference model answers them, and break no invariant", async () => {
    const rig = await rulesOn(store);
    const reached = [];
    const agrees = fc.asyncProperty(games(SIZES[store]), async (game) => {
      for (const convoy of game) reached.push(...(await play(rig, convoy)));
    });
    // Shrinking would take hours through the CLI. A failure lists the commands that led to it.
    await fc.assert(agrees, { seed, numRuns, endOnFailure: true });
    expect(reached).toEqual(expect.arrayContaining(SIZES[store].wanted));
  });
});

onBothStores("random moves on a convoy with worktrees", (store) => {
  test("leave on its branch only the work of the results that closed its steps, and ship only what was approved", async () => {
    const { rig } = await repositoryRig({}, store);
    rig.testsRules = true;
    const made = new Set<string>();
    const wanted = MOVES.filter((move) => store === "beads" || move !== "closeInBd");
    for (let round = 0; round < numRuns || wanted.some((move) => !made.has(move)); round++) {
      const call = async (...args: string[]) => (await rig.json(...args)).json;
      const game = await TreeGame.pour(rig, call, chanceFor(seed, `tree ${round}`), made, wanted);
      while (await game.move()) expect(await game.violations(), game.transcript.join("\n")).toEqual([]);
      expect([await game.violations(), game.shipped().length]).toEqual([[], 1]);
    }
  });
});
