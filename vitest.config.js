import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/global-setup.ts",
    // Tests wait for events. This only ends one that hangs.
    testTimeout: 1_800_000,
    hookTimeout: 300_000,
    expect: { requireAssertions: true, poll: { timeout: 120_000, interval: 25 } },
    // The work is in child processes, so a worker for each core is not too many.
    maxWorkers: "100%",
  },
});
