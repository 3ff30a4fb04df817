import { expect, test } from "vitest";
import { isolated } from "../support/repository.ts";
import { chain, withAgents } from "../support/rig.ts";
import { keyIn, runToEnd, startRun } from "../support/steering.ts";
import { bumps, nextGate, REPORT, reporting, TALKERS, talkingTo } from "../support/talk.ts";
import { inTmux } from "../support/tmux.ts";

const GATED = [
  { id: "build", convoy: { checks: ["*"] } },
  { id: "ok", type: "human", needs: ["build"], convoy: { rework: "build" } },
];
const checked = (run: string, more = {}) => isolated({ checks: [{ name: "test", run }], ...more });
const promptsIn = ({ prompt }) => prompt.split("# Your step, ").length - 1;

/** Runs the nth command for the nth prompt of a session, and reports. */
const oneForEachPrompt =
  (...commands: string[]) =>
  (turn) =>
    turn.turn < promptsIn(turn) ? `${commands[turn.turn]} && ${REPORT}` : undefined;

withAgents("sessions", () => {
  test.each(TALKERS)("of %s go on for a repair and a rework, and nothing is charged twice", async (name) => {
    const { rig, model, git } = await talkingTo(
      name,
      oneForEachPrompt("touch first", "touch mended", "touch reworked"),
    );
    const mol = await rig.pour(GATED, checked("test -e mended"));
    expect(await runToEnd(rig)).toMatchObject({ verdict: "gated", attempts: 2 });
    await rig.ok("reject", "ok", "--reason", "ONCE-MORE");
    expect(await runToEnd(rig)).toMatchObject({ verdict: "gated", attempts: 1 });
    expect(await git(`diff --name-only main convoy/${mol}`)).toBe("first\nmended\nreworked");
    expect(model.turns.at(-1).prompt).toContain("ONCE-MORE");
    if (name !== "acp") expect((await rig.ok("report")).total.inputTokens).toBe(model.turns.length * 1000);
  });

  test.each(["claude", "codex", "opencode", "gemini", "acp"])(
    "of %s that is gone starts afresh, at no cost",
    async (name) => {
      const { rig, model } = await talkingTo(name, (turn) =>
        turn.turn === 0 ? `echo 1 >> file && ${REPORT}` : undefined,
      );
      await rig.pour(GATED, checked("true", { attempts: 1 }));
      await runToEnd(rig);
      await rig.sh(
        "cd && rm -rf .claude/projects .codex/sessions .codex/*.sqlite* .local/share/opencode .local/state/convoy/sessions .copilot/session-state",
      );
      await rig.ok("reject", "ok", "--reason", "Again");
      expect(await runToEnd(rig)).toMatchObject({ verdict: "gated", attempts: 1 });
      expect(promptsIn(model.turns.at(-1))).toBe(1);
    },
  );

  test("are new after a failure, for a reviewer, and for a step that only reads", async () => {
    const { rig, model } = await talkingTo("claude", (turn) => {
      if (turn.turn > 0) return undefined;
      if (keyIn(turn.prompt) === "look") return "convoy done --result Seen";
      if (turn.prompt.includes("PASS:")) return "convoy done --result 'PASS: fine'";
      return turn.prompt.includes("attempt 1 of") && !turn.prompt.includes("Again")
        ? "convoy fail --reason Stuck"
        : `echo 1 >> file && ${REPORT}`;
    });
    await rig.pour(
      [
        { id: "look", convoy: { readonly: true } },
        { id: "build", needs: ["look"], convoy: { review: "fast" } },
      ],
      isolated(),
    );
    expect(await runToEnd(rig)).toMatchObject({ verdict: "complete" });
    expect(model.turns.filter(({ turn }) => turn === 0)).toHaveLength(4);
    await rig.ok("reopen", "look", "--reason", "Again");
    const before = model.turns.length;
    await runToEnd(rig, "--attempts", "1");
    expect(model.turns[before]).toMatchObject({ turn: 0, prompt: expect.stringContaining("Your step, look") });
  });
});

/** What each program needs, in a new HOME, to go straight to its prompt. */
function skipWelcome(rig, name: string, folder: string) {
  if (name !== "claude") return;
  rig.write("../home/.claude.json", {
    hasCompletedOnboarding: true,
    customApiKeyResponses: { approved: [rig.env.ANTHROPIC_API_KEY.slice(-20)] },
    projects: Object.fromEntries([folder, rig.dir].map((path) => [path, { hasTrustDialogAccepted: true }])),
  });
  rig.write("../home/.claude/settings.json", { permissions: { allow: ["Bash"], defaultMode: "default" } });
}

async function attached(rig, name: string, target: string) {
  skipWelcome(rig, name, rig.env.HOME);
  const terminal = await inTmux(rig, ["sh"], [120, 50]);
  const say = async (text: string) => {
    await terminal.type(text);
    await terminal.shows(text.slice(-20));
    await terminal.press("Enter");
  };
  const attach = async (ready: RegExp | string) => {
    await say(`clear; convoy attach ${target}; echo ended $?`);
    await terminal.shows(ready);
  };
  return { ...terminal, say, attach };
}

withAgents("attach", () => {
  /** Does what the person last typed, if that begins with "Please run". */
  const obeying = (work) => (turn) => {
    const orders = [...turn.prompt.matchAll(/Please run (.+)/g)].map(([, order]) => order);
    if (orders.length === 0 || turn.prompt.lastIndexOf("# Your step") > turn.prompt.lastIndexOf("Please run"))
      return work(turn);
    return JSON.stringify(turn.outputs).includes(`ran-${orders.length}`)
      ? { text: `OBEYED-${orders.length}` }
      : `${orders.at(-1)}; echo ran-${orders.length}`;
  };

  test("at a gate opens the work before it. Talk changes nothing, and edits are checked, land, and are asked about", async () => {
    const { rig, git, worktrees } = await talkingTo(
      "claude",
      obeying((turn) => (turn.turn === 0 ? `touch first && ${REPORT}` : { text: "MY-LAST-WORDS" })),
    );
    const mol = await rig.pour(GATED, checked("test ! -e broken"));
    await runToEnd(rig);
    const [{ token }] = (await rig.ok("gates")).gates;
    expect((await rig.refused("attach", "ok")).message).toContain("needs a terminal");

    const terminal = await attached(rig, "claude", "ok");
    const visit = async (order: string, number: number, ending: RegExp) => {
      await terminal.attach(number === 1 ? "MY-LAST-WORDS" : `OBEYED-${number - 1}`);
      await terminal.say(`Please run ${order}`);
      await terminal.shows(`OBEYED-${number}`);
      await terminal.say("/exit");
      await terminal.shows(ending);
    };
    await visit("convoy approve ok", 1, /No file was changed.*ended 0/s);
    expect((await rig.ok("gates")).gates).toMatchObject([{ token }]);
    expect(await worktrees()).toBe(0);

    await visit("touch second broken", 2, /is not done\. The check "test".*The edits are kept.*ended 6/s);
    expect(await rig.states()).toEqual({ build: "ready", ok: "blocked" });
    expect(await git(`diff --name-only main convoy/${mol}`)).toBe("first");

    await visit("rm broken; convoy done --result Mended", 3, /The work has passed.*ended 0/s);
    await visit("touch third", 4, /The work has passed.*ended 0/s);
    expect(await git(`diff --name-only main convoy/${mol}`)).toBe("first\nsecond\nthird");
    expect((await rig.refused("approve", "ok", "--token", token)).code).toBe("outdated");
    expect((await rig.ok("gates")).gates[0].inputs[0].result).toMatch(/Did it.*Mended.*convoy attach/s);
  });

  test("holds back an approval while it is open, and loses no edit when its terminal is closed or it is killed", async () => {
    const { rig, git } = await talkingTo(
      "claude",
      obeying((turn) => (turn.turn === 0 ? `touch first && ${REPORT}` : { text: "MY-LAST-WORDS" })),
    );
    const mol = await rig.pour(GATED, checked("true"));
    await runToEnd(rig);
    const terminal = await attached(rig, "claude", "ok");
    await terminal.attach("MY-LAST-WORDS");
    await terminal.say("Please run touch second");
    await terminal.shows("OBEYED-1");
    expect((await rig.refused("approve", "ok")).message).toContain("has the session of build");
    const shell = (await terminal.tmux("display-message", "-p", "#{pane_pid}")).trim();
    const childOf = async (pid: string) =>
      (await rig.sh(`cat /proc/${pid}/task/${pid}/children`)).stdout.trim().split(" ");
    const [convoy] = await childOf(shell);
    await rig.sh(`kill -9 ${convoy} ${(await childOf(convoy)).join(" ")}`);
    await terminal.tmux("respawn-pane", "-k", "sh");
    expect((await rig.refused("approve", "ok")).hint).toContain(`convoy attach ${mol}.1`);

    await terminal.attach("OBEYED-1");
    await terminal.tmux("respawn-pane", "-k", "sh");
    await expect.poll(() => git(`diff --name-only main convoy/${mol}`)).toBe("first\nsecond");
    await expect.poll(async () => (await rig.run("approve", "ok")).code).toBe(0);
  });

  test("at a request can finish the step without it", async () => {
    const { rig } = await talkingTo(
      "claude",
      obeying(() => "bump first"),
    );
    await rig.pour(chain("a"), isolated());
    const run = startRun(rig, "--ask");
    const terminal = await attached(rig, "claude", (await nextGate(rig, run)).id);
    await terminal.attach(/bump first|shell command/);
    await terminal.say("Please run touch by-hand; convoy done --result Finished");
    await terminal.shows("OBEYED-1");
    await terminal.say("/exit");
    await terminal.shows(/The work has passed.*ended 0/s);
    expect([await rig.states(), bumps(rig)]).toEqual([{ a: "done" }, 0]);
  });

  test("takes a running step from its worker, and the run then goes on with that session", async () => {
    const { rig, model, git } = await talkingTo(
      "claude",
      obeying((turn) => (turn.prompt.includes("Please run") ? reporting(turn) : "bump; sleep 600")),
    );
    const mol = await rig.pour(chain("a"), isolated({ attempts: 1 }));
    const run = startRun(rig, "--follow");
    await expect.poll(() => bumps(rig)).toBe(1);
    const terminal = await attached(rig, "claude", "a");
    await terminal.attach(/bump; sleep 600|shell command/);
    await terminal.say("Please run touch by-hand");
    await terminal.shows("OBEYED-1");
    expect((await rig.ok("status")).steps[0]).toMatchObject({
      state: "in_progress",
      holder: expect.not.stringContaining("@run"),
    });
    await terminal.say("/exit");
    await terminal.shows(/No report was made.*ended 0/s);
    expect(await run.result()).toMatchObject({ verdict: "complete", attempts: 1 });
    expect(model.turns.at(-1).prompt).toContain("Please run touch by-hand");
    expect(await git(`diff --name-only main convoy/${mol}`)).toBe("by-hand");
  });

  test.each(["codex", "opencode", "opencode2", "gemini", "copilot"])(
    "shows the session of %s in its own program",
    async (name) => {
      const { rig } = await talkingTo(name, (turn) =>
        turn.turn === 0 ? `touch first && ${REPORT}` : { text: "MY-LAST-WORDS" },
      );
      await rig.pour(GATED, checked("true"));
      await runToEnd(rig);
      const terminal = await attached(rig, name, "ok");
      await terminal.attach(/MY-LAST-WORDS|trust/i);
      if (!(await terminal.screen()).includes("MY-LAST-WORDS")) await terminal.press("Enter");
      await terminal.shows("MY-LAST-WORDS");
    },
  );
});
