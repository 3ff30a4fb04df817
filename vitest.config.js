import { availableParallelism } from "node:os";
import { basename } from "node:path";
import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

const SLOWEST =
  `requests sessions judge tell sweep crashes night issues ready people queue installing pull-request real-agents cuts outcomes answers calls leases versions soak real-faults in-session
  races processes merge awkward-repositories own-change conformance hostile review landing wild-formulas`.split(/\s+/);

/** What the quick subset keeps: the rules, the loop, and one file each of runs and of checks. */
const QUICK = [
  "package/architecture",
  "package/docs",
  "operations/steps/loop",
  "operations/steps/claims",
  "operations/steps/gates",
  "operations/convoys/wait",
  "store/conformance",
  "formula/language",
  "formula/problems",
  "run/scheduling",
  "attempt/checks",
];

/** A long file that starts last would leave the other cores idle. */
class SlowestFirst extends BaseSequencer {
  async sort(files) {
    const rank = ({ moduleId }) => SLOWEST.toReversed().indexOf(basename(moduleId, ".test.ts"));
    return files.toSorted((a, b) => rank(b) - rank(a));
  }
}

export default defineConfig({
  test: {
    include: process.env.CONVOY_TEST_QUICK ? QUICK.map((name) => `test/${name}.test.ts`) : ["test/**/*.test.ts"],
    tags: [{ name: "slow" }],
    globalSetup: "test/support/global-setup.ts",
    setupFiles: "test/support/each-file.ts",
    // Tests wait for events. This only ends one that hangs.
    testTimeout: 1_800_000,
    hookTimeout: 300_000,
    expect: { requireAssertions: true, poll: { timeout: 120_000, interval: 25 } },
    // The work is in child processes, and some tests sit out a deadline. One worker more fills those gaps.
    maxWorkers: availableParallelism() + 1,
    sequence: { sequencer: SlowestFirst },
  },
});
