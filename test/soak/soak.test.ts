// @module-tag slow
import { expect, test } from "vitest";
import { onBothStores } from "../support/rig.ts";
import { Soak } from "./soak.ts";
import { buildWithoutLock } from "./without-lock.ts";
import { workspaceOn } from "./workspace.ts";

const seed = Number(process.env.CONVOY_TEST_SEED ?? 1);
/** The share of the full size. Unset, the run is as short as it can be with every kind of fault in it. */
const share = Number(process.env.CONVOY_TEST_SOAK || 0);

const SHORT = {
  local: { operations: 40, kills: 8, pauses: 1, restarts: 0, outOfSpace: 2, convoys: 1, length: 12 },
  beads: { operations: 12, kills: 6, pauses: 0, restarts: 1, outOfSpace: 1, convoys: 1, length: 6 },
};
const FULL = {
  local: { operations: 10_000, kills: 1000, pauses: 5, restarts: 0, outOfSpace: 100 },
  beads: { operations: 1000, kills: 100, pauses: 2, restarts: 10, outOfSpace: 10 },
};

function sizeOn(store: "local" | "beads") {
  const scaled = Object.entries(FULL[store]).map(([name, count]) => [name, Math.ceil(count * share)]);
  if (!share) return { ...SHORT[store], longestRestMs: 120_000 };
  return { ...Object.fromEntries(scaled), convoys: 2, length: 40, longestRestMs: store === "local" ? 5000 : 30_000 };
}

onBothStores("sixteen agents and a supervisor, under faults", (store) => {
  test("finish every convoy, and break no invariant", { timeout: (1 + 6 * share) * 1_800_000 }, async () => {
    const workspace = await workspaceOn(store);
    const size = { ...sizeOn(store), ...(!workspace.restartServer && { restarts: 0 }) };
    const { figures, ...findings } = await new Soak(workspace, size, seed).run();
    const rows = Object.entries(figures).map(([name, count]) => `  ${name.padEnd(18)} ${count}`);
    process.stdout.write(`The soak on the ${store} store, with seed ${seed}:\n${rows.join("\n")}\n`);

    expect(findings).toEqual({ violations: [], unfinished: [], surprises: [] });
    for (const name of ["operations", "kills", "pauses", "restarts", "outOfSpace"]) {
      expect(figures[name], name).toBeGreaterThanOrEqual(size[name]);
    }
    const kinds = ["agentsKilled", "callsKilled", "supervisorsKilled", "killsUnderClaim", "killsHoldingLock"];
    for (const name of [...kinds, "stepsByRun"]) expect(figures[name], name).toBeGreaterThan(0);
  });
});

test("with the lock taken out, the checker finds a violation", async () => {
  const install = await buildWithoutLock();
  const noFaults = { kills: 0, pauses: 0, restarts: 0, outOfSpace: 0 };
  const size = { ...noFaults, operations: 24, convoys: 1, length: 32, longestRestMs: 100, leavesOpen: true };
  let violations = [];
  // A race cannot be forced from outside, so each round is another chance.
  for (let round = 0; violations.length === 0 && round < 100; round++) {
    const workspace = await workspaceOn("local");
    install(workspace.rig);
    violations = await new Soak(workspace, size, seed + round).run().then(
      (report) => report.violations,
      // A file too mangled to read leaves nothing to check.
      (error) => (/store_damaged|not_found/.test(error.message) ? [] : Promise.reject(error)),
    );
  }
  expect(violations).not.toEqual([]);
  process.stdout.write(
    `Without the lock: ${violations.map(({ invariant, detail }) => `${invariant}: ${detail}`)[0]}\n`,
  );
});
