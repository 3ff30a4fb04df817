import { expect, test } from "vitest";
import { MADE_UP_KEY } from "../support/agent-setups.ts";
import { isRunning } from "../support/child.ts";
import { chain, rigOn, withAgents } from "../support/rig.ts";
import { playing, realAgents, runToEnd, startRun } from "../support/steering.ts";

const reports = playing(() => ["convoy done --result ok"]);

async function withAgent(name: string, script, steps = chain("a")) {
  const rig = await rigOn();
  const model = await realAgents(rig, [name], script);
  await rig.initGit();
  await rig.pour(steps);
  return { rig, model };
}

withAgents("real agent CLIs, when things go wrong", () => {
  const usageLimits = {
    claude: (resetsAt: number) => ({
      status: 429,
      headers: {
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": resetsAt,
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
      },
      error: { type: "rate_limit_error", message: "Limit reached" },
    }),
    codex: (resets_at: number) => ({
      status: 429,
      error: { type: "usage_limit_reached", resets_at, plan_type: "plus" },
    }),
  };

  test.each(["claude", "codex"])("%s resumes after a usage limit's reset, at no attempt", async (name) => {
    let resetsAt: number;
    const { rig, model } = await withAgent(name, (turn) => {
      resetsAt ??= Math.ceil(Date.now() / 1000) + 2;
      return Date.now() < resetsAt * 1000 ? usageLimits[name](resetsAt) : reports(turn);
    });
    // Only a subscriber is told of a reset. Codex tells it in local time, to the minute.
    if (name === "claude")
      Object.assign(rig.env, { ANTHROPIC_API_KEY: undefined, CLAUDE_CODE_OAUTH_TOKEN: MADE_UP_KEY });
    rig.env.TZ = "Asia/Kathmandu";
    const result = await runToEnd(rig, "--attempts", "1");
    expect(result, result.stderr).toMatchObject({ verdict: "complete", attempts: 1 });
    expect(model.turns.filter(({ at }) => at < resetsAt * 1000)).toHaveLength(1);
    expect((await rig.ok("show", "a")).history.map(({ event }) => event)).toEqual(["limited", "claimed", "closed"]);
    if (name === "claude") expect(result.estimated).toBe(true);
  });

  test.each(["claude", "codex", "opencode", "gemini", "copilot"])(
    "%s parks on a 401, without sitting through its own retries",
    async (name) => {
      const { rig, model } = await withAgent(name, () => ({
        status: 401,
        error: { code: 401, type: "authentication_error", message: `Bad key ${MADE_UP_KEY}` },
      }));
      const result = await runToEnd(rig);
      expect(result, result.stderr).toMatchObject({
        code: 0,
        verdict: "parked",
        attempts: 0,
        detail: expect.stringContaining(`${name} could not sign in.`),
      });
      // Left alone, Claude Code asks 11 times and Codex 6.
      expect(model.turns.length).toBeLessThan(5);
      // opencode has this key in a file, and it has no known shape.
      if (name !== "opencode") expect(JSON.stringify(result)).not.toContain(MADE_UP_KEY);
    },
  );

  test.each([
    [
      "claude",
      {
        status: 400,
        error: { type: "invalid_request_error", message: "Your credit balance is too low to access the API." },
      },
      "has no quota left",
    ],
    [
      "claude",
      { status: 429, headers: { "retry-after": "3600" }, error: { type: "rate_limit_error", message: "Slow down" } },
      "has no reset time",
    ],
    [
      "codex",
      { status: 429, error: { type: "insufficient_quota", code: "insufficient_quota", message: "No quota" } },
      "has no quota left",
    ],
  ])("%s parks at once on a wall (%#)", async (name, reply, detail) => {
    const { rig } = await withAgent(name, () => reply);
    expect(await runToEnd(rig)).toMatchObject({
      verdict: "parked",
      attempts: 0,
      detail: expect.stringContaining(detail),
    });
  });

  test.each([
    [
      "claude",
      ["git push origin main"],
      "claude exited with 0, and made no report. It was denied Bash(git push origin main). To allow it: --allow 'git push'",
    ],
    [
      "claude",
      [{ tool: "WebFetch", input: { url: "http://127.0.0.1:9/", prompt: "Read it" } }],
      "claude exited with 0, and made no report. It was denied WebFetch. To allow it: --allow WebFetch",
    ],
    ["codex", ["touch .codex/forbidden"], "codex exited with 0, and made no report."],
  ])("%s fails an attempt when a denied tool ends in exit 0 (%#)", async (name, moves, why) => {
    const { rig } = await withAgent(
      name,
      playing(() => [...moves, { text: "All done! I hit a 429 rate limit and a 401, but the step is complete." }]),
    );
    expect(await runToEnd(rig, "--attempts", "1")).toMatchObject({
      code: 1,
      verdict: "failed",
      attempts: 1,
      undone: [{ why }],
    });
  });

  test("claude can push once that is allowed", async () => {
    const { rig } = await withAgent(
      "claude",
      playing(() => ["git push ../origin HEAD:main && convoy done --result pushed"]),
    );
    await rig.sh("git init -q --bare ../origin");
    expect(await runToEnd(rig, "--attempts", "1", "--allow", "Bash(git push:*)")).toMatchObject({
      verdict: "complete",
    });
  });

  test.each(["claude", "codex", "gemini", "copilot"])(
    "%s, signed out, stops the run before it starts",
    async (name) => {
      const { rig, model } = await withAgent(name, reports);
      for (const variable of Object.keys(rig.env).filter((each) => /KEY$|^COPILOT_PROVIDER|^GOOGLE/.test(each)))
        delete rig.env[variable];
      await rig.sh("rm -rf ~/.codex/config.toml ~/.gemini");
      expect(await rig.refused("run", "--agent", name)).toMatchObject({
        exit: 1,
        message: `The agent ${name} is not signed in.`,
      });
      expect(model.turns).toEqual([]);
    },
  );

  test.each(["claude", "opencode"])("%s is stopped at its step_budget, and parked", async (name) => {
    const { rig, model } = await withAgent(name, ({ turn }) => ({ shell: `sleep 0.2; echo ${turn}` }), [
      { id: "a", convoy: { step_budget: 0.01 } },
    ]);
    const result = await runToEnd(rig);
    expect(result).toMatchObject({
      verdict: "parked",
      detail: expect.stringContaining("the step_budget of a is spent"),
    });
    expect(result.costUsd).toBeGreaterThanOrEqual(0.01);
    expect(model.turns.length).toBeLessThan(8);
  });

  test.each(["claude", "codex", "opencode", "gemini", "copilot"])(
    "%s leaves no tool running when the run is interrupted",
    async (name) => {
      const { rig } = await withAgent(
        name,
        playing(() => ["nohup sleep 600 >/dev/null 2>&1 & echo $! $$ > pids; mv pids ready; sleep 600"]),
        [{ id: "a", convoy: { permission: "full" } }],
      );
      const run = startRun(rig);
      await expect.poll(() => rig.has("ready")).toBe(true);
      const pids = rig.read("ready").trim().split(" ").map(Number);
      expect(pids.map(isRunning)).toEqual([true, true]);
      run.kill("SIGINT");
      const result = await run.result();
      expect(result).toMatchObject({ code: 130, verdict: "stopped", attempts: 0 });
      expect(pids.filter(isRunning)).toEqual([]);
      if (name === "claude") expect(result.costUsd).toBeGreaterThan(0);
    },
  );
});

// No scripted model can cause these, so a script prints what each CLI is documented to.
test.each([
  ...["oauth_org_not_allowed", "account_on_hold", "verification_required", "cloud_credential_error"].map((error) => [
    "claude",
    `echo '${JSON.stringify({ type: "assistant", error, message: { content: [{ type: "text", text: "No." }] } })}'`,
  ]),
  [
    "codex",
    `echo '${JSON.stringify({ type: "turn.failed", error: { message: "To use Codex with your ChatGPT plan, upgrade to Plus" } })}'`,
  ],
  ["cursor", "echo 'Error: Authentication required' >&2"],
])("a sign-in fault of %s parks, at no attempt: %s", async (kind, says) => {
  const rig = await rigOn();
  rig.configure(
    `agents.own = { kind = "${kind}", command = ["${rig.write("../own", `#!/bin/sh\n${says}\nexit 1\n`, 0o755)}"] }`,
  );
  await rig.pour(chain("a"));
  expect(await runToEnd(rig, "--agent", "own")).toMatchObject({
    verdict: "parked",
    attempts: 0,
    detail: expect.stringContaining("could not sign in"),
  });
});
