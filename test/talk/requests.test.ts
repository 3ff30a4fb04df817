import { expect, test } from "vitest";
import { inChromium, open } from "../support/dashboard.ts";
import { isolated } from "../support/repository.ts";
import { agents, chain, independent, onBeads, rigOn, withAgents } from "../support/rig.ts";
import { keyIn, runToEnd, startRun, steered } from "../support/steering.ts";
import { bumps, nextGate, reporting, TALKERS, talkingTo } from "../support/talk.ts";
import { inTmux } from "../support/tmux.ts";

const COMMAND = "bump 'a b' && bump c > /dev/null";
const untilBumped = (times: number) => (turn) => (bumps(turn.rig) < times ? COMMAND : reporting(turn));

async function outlivesItsRun(name: string, store: "local" | "beads") {
  const script = (turn) => (turn.said.includes("EARLIER-TURN") ? untilBumped(2)(turn) : "echo EARLIER-TURN");
  const { rig, model } = await talkingTo(name, script, store);
  const mol = await rig.pour(chain("a"), isolated({ attempts: 1 }));
  const run = startRun(rig, "--ask", "--every", "0.3");
  const gate = await nextGate(rig, run);
  run.child.kill("SIGKILL");
  await expect.poll(() => rig.states(mol)).toMatchObject({ a: "blocked" });

  expect((await rig.ok("gates")).gates).toMatchObject([{ id: gate.id }]);
  expect(await rig.ok("approve", gate.id)).toMatchObject({ hint: `convoy resume ${mol}` });
  expect(bumps(rig)).toBe(0);
  const before = model.turns.length;
  expect(await runToEnd(rig, mol)).toMatchObject({ verdict: "complete", attempts: 1 });
  const resumed = model.turns[before];
  expect(resumed.outputs.join()).toContain("EARLIER-TURN");
  expect(resumed.prompt).toMatch(/You have worked on this step before.*Allowed\..*bump 'a b'/s);
  expect(bumps(rig)).toBe(2);
}

withAgents("a worker's requests", () => {
  test.each(TALKERS)("of %s are rejected, allowed once and allowed always, and run only when allowed", async (name) => {
    const { rig, model, git } = await talkingTo(name, (turn) => {
      if (!turn.said.includes("git -C . push")) return "bump denied; git -C . push";
      if (!turn.said.includes("touch listed")) return "touch listed";
      return untilBumped(6)(turn);
    });
    const mol = await rig.pour(chain("a"), isolated({ permission: "ask", allow: ["touch"] }));
    const run = startRun(rig);

    const first = await nextGate(rig, run);
    expect(first).toMatchObject({
      request: { tool: "shell", text: COMMAND },
      description: expect.stringContaining(COMMAND),
    });
    expect((await rig.run("wait", mol)).code).toBe(3);
    await rig.ok("reject", first.id, "--reason", "NOT-TODAY", "--as", "ada");
    const second = await nextGate(rig, run, first);
    expect(bumps(rig)).toBe(0);
    expect(JSON.stringify(model.turns.at(-1).body)).toContain("NOT-TODAY");

    await rig.ok("approve", second.id);
    const third = await nextGate(rig, run, first, second);
    expect(bumps(rig)).toBe(2);
    expect(await rig.ok("approve", third.id, "--always")).toMatchObject({ rule: `shell(${COMMAND})` });

    expect(await run.result()).toMatchObject({ verdict: "complete", attempts: 1 });
    expect(rig.read("../bumps")).toBe("a b\nc\n".repeat(3));
    expect(await git(`diff --name-only main convoy/${mol}`)).toBe("listed");
    expect(await rig.states(mol)).toEqual({ a: "done" });
    expect((await rig.ok("show", first.id)).history).toContainEqual(expect.objectContaining({ by: "ada" }));
    expect((await rig.run("logs")).stdout).toMatch(
      /may not run: bump 'a b'.*ada did not allow it.*allowed it once.*allowed it always/s,
    );
  });

  test.each(TALKERS)("of %s outlive kill -9 of the run, and the answer resumes the session", (name) =>
    outlivesItsRun(name, "local"),
  );

  test.each([
    ["claude", (path) => ({ tool: "Write", input: { file_path: path, content: "new\n" } })],
    ["codex", (path) => `apply_patch <<'END'\n*** Begin Patch\n*** Add File: ${path}\n+new\n*** End Patch\nEND`],
    ["opencode", (path) => ({ tool: "write", input: { filePath: path, content: "new\n" } })],
    ["opencode2", (path) => ({ tool: "write", input: { path, content: "new\n" } })],
    ["copilot", (path) => ({ tool: "create", input: { path, file_text: "new\n" } })],
  ])("%s edits its own files unasked, and asks for any other", async (name, writing) => {
    const { rig } = await talkingTo(name, (turn) => {
      if (!turn.rig.has("inside.txt")) return writing(`${turn.rig.dir}/inside.txt`);
      return turn.said.includes("NOT-THERE") ? reporting(turn) : writing(`${turn.rig.top}/outside.txt`);
    });
    await rig.pour(chain("a"));
    const run = startRun(rig, "--ask");
    const gate = await nextGate(rig, run);
    expect(gate.request.text).toContain("outside.txt");
    await rig.ok("reject", gate.id, "--reason", "NOT-THERE");
    expect(await run.result()).toMatchObject({ verdict: "complete" });
    expect(rig.has("../outside.txt")).toBe(false);
  });

  test("stop the step's clock and hold up no other step, and one that nobody answers ends its worker and stays", async () => {
    const { rig } = await talkingTo("claude", (turn) =>
      keyIn(turn.prompt) === "s1" ? untilBumped(2)(turn) : reporting(turn),
    );
    rig.configure(`notify = 'cat >> ${rig.top}/notices'`);
    rig.env.CONVOY_ASK_TIMEOUT = "21s";
    const [slow, other] = independent(2);
    const mol = await rig.pour([{ ...slow, convoy: { timeout: "20s" } }, other], isolated({ attempts: 1 }));
    expect(await runToEnd(rig, "--ask")).toMatchObject({ verdict: "gated", attempts: 1 });
    expect(await rig.states()).toEqual({ s1: "blocked", s2: "done", "allow-s1": "ready" });
    expect((await rig.run("logs")).stdout).toContain("Nobody answered its request in 21s");
    expect(JSON.parse(rig.read("../notices"))).toMatchObject({ event: "gate", gate: { request: { text: COMMAND } } });

    await rig.ok("set", "s1", "timeout=10m");
    await rig.ok("approve", "allow-s1", "--always");
    expect((await rig.ok("resume", mol)).molecules).toMatchObject([{ verdict: "complete" }]);
    expect(bumps(rig)).toBe(2);
  });

  test("that are always allowed hold for later convoys, for that command alone, and against no denial", async () => {
    const tries = { a: [COMMAND], b: [COMMAND, `${COMMAND} more`], c: [COMMAND] };
    const { rig } = await talkingTo("claude", (turn) => tries[keyIn(turn.prompt)][turn.turn] ?? reporting(turn));
    await rig.pour(chain("a"));
    let run = startRun(rig, "--ask");
    const { file } = await rig.ok("approve", (await nextGate(rig, run)).id, "--always");
    await run.result();
    expect(file.startsWith(rig.env.HOME)).toBe(true);

    await rig.pour(chain("b"));
    run = startRun(rig, "--ask");
    const gate = await nextGate(rig, run);
    expect([gate.request.text, bumps(rig)]).toEqual([`${COMMAND} more`, 4]);
    await rig.ok("reject", gate.id, "--reason", "No");
    await run.result();

    await rig.pour(chain("c"), { convoy: { deny: ["bump c"] } });
    expect(await runToEnd(rig, "--ask")).toMatchObject({ verdict: "complete" });
    expect(bumps(rig)).toBe(4);
  });

  test("are put on the run's terminal, where what was typed before does not answer them", async () => {
    const { rig, model } = await talkingTo("claude", (turn) =>
      bumps(turn.rig) < 4 ? "bump one\nbump two" : turn.said.includes("bump last") ? reporting(turn) : "bump last",
    );
    await rig.pour(chain("a"));
    const terminal = await inTmux(rig);
    const say = async (text: string) => {
      await terminal.type(text);
      await terminal.press("Enter");
    };
    await say("convoy run --ask; echo ended $?");
    await say("a");
    await terminal.shows(/│ bump one\n +│ bump two\n.*\nAllow it \(allow-a\S*\)\? .*>\s*$/);
    await say("r");
    await terminal.shows(/The agent reads this >\s*$/);
    await say("TRY-LATER");
    await terminal.shows(/TRY-LATER.*Allow it \(allow-a\S*\)\? [^\n]*>\s*$/s);
    expect([bumps(rig), JSON.stringify(model.turns.at(-1).body).includes("TRY-LATER")]).toEqual([0, true]);
    await say("o");
    await terminal.shows(/allowed it\s+once.*Allow it \(allow-a\S*\)\? [^\n]*>\s*$/s);
    await say("a");
    await terminal.shows(/Saved shell\(bump one.*│ bump last\n.*Allow it \(allow-a\S*\)\? [^\n]*>\s*$/s);
    expect(bumps(rig)).toBe(4);
    await terminal.press("C-c");
    await terminal.shows("ended 130");
    expect((await rig.ok("gates")).gates).toMatchObject([{ request: { text: "bump last" } }]);
    await say("echo $((6 * 7))");
    await terminal.shows(/^42$/m);
  });

  test("that hold a secret are allowed once at most, since the same masked text may stand for another", async () => {
    const { rig } = await talkingTo(
      "claude",
      (turn) => ["bump first-secret-0123456789", "bump other-secret-0123456789"][turn.turn] ?? reporting(turn),
    );
    Object.assign(rig.env, { ONE_TOKEN: "first-secret-0123456789", TWO_TOKEN: "other-secret-0123456789" });
    await rig.pour(chain("a"));
    const run = startRun(rig, "--ask");
    const first = await nextGate(rig, run);
    expect(first.request).toEqual({ tool: "shell", text: "bump [masked]", masked: true });
    expect((await rig.refused("approve", first.id, "--always")).message).toContain("only once");
    await rig.ok("approve", first.id);
    await rig.ok("reject", (await nextGate(rig, run, first)).id, "--reason", "No");
    await run.result();
    expect(rig.read("../bumps")).toBe("first-secret-0123456789\n");
  });

  test("go on in a later run of the convoy unless it has --no-ask, and an unused yes ends with a rework", async () => {
    let wantsIt = true;
    const { rig } = await talkingTo("claude", (turn) => (wantsIt ? untilBumped(2)(turn) : reporting(turn)));
    const mol = await rig.pour([{ id: "a" }, { id: "ok", type: "human", needs: ["a"], convoy: { rework: "a" } }]);
    let run = startRun(rig, "--ask");
    const first = await nextGate(rig, run);
    await rig.ok("stop", mol);
    await run.ended;
    expect((await rig.refused("reject", first.id, "--reason", "No", "--rework", "a")).code).toBe("usage");
    await rig.ok("approve", first.id);
    wantsIt = false;
    expect(await runToEnd(rig)).toMatchObject({ verdict: "gated" });

    await rig.ok("reject", "ok", "--reason", "All wrong");
    await rig.sh("rm -r ~/.claude/projects");
    wantsIt = true;
    run = startRun(rig);
    const second = await nextGate(rig, run);
    expect([second.request.text, bumps(rig)]).toEqual([COMMAND, 0]);
    await rig.ok("stop", mol);
    await run.ended;
    await rig.ok("reject", second.id, "--reason", "Later");
    expect(await runToEnd(rig, "--no-ask")).toMatchObject({ verdict: "gated" });
    expect(bumps(rig)).toBe(2);
  });

  test("an unknown agent that runs a command without asking is stopped", async () => {
    const { rig } = await talkingTo("copilot", (turn) => (turn.turn === 0 ? "bump" : new Promise(() => {})));
    rig.configure('agent = "loose"\nagents.loose = { kind = "acp", command = ["copilot", "--acp", "--allow-all"] }');
    await rig.pour(chain("a"));
    expect(await runToEnd(rig, "--ask")).toMatchObject({
      verdict: "parked",
      attempts: 0,
      detail: expect.stringContaining("without asking: bump"),
    });
  });

  test("an unknown agent asks nobody by default, and is still denied what it asks for", async () => {
    const { rig } = await talkingTo("acp", (turn) =>
      turn.said.includes("bump 1; sudo true") ? untilBumped(2)(turn) : "bump 1; sudo true",
    );
    await rig.pour(chain("a"));
    expect(await runToEnd(rig)).toMatchObject({ verdict: "complete" });
    expect(rig.read("../bumps")).toBe("a b\nc\n");
  });
});

onBeads("requests on beads", () => {
  test.skipIf(!agents)("outlive kill -9 of the run", () => outlivesItsRun("claude", "beads"));

  test.skipIf(!agents)("cannot be answered by a worker, its own or another's, with convoy or with bd", async () => {
    const { rig } = await talkingTo(
      "claude",
      (turn) => (turn.said.includes("did not allow") ? reporting(turn) : COMMAND),
      "beads",
    );
    const fake = await steered(rig, "fake", "");
    const mol = await rig.pour(
      [
        { id: "asks", convoy: { permission: "ask" } },
        { id: "other", convoy: { agent: "fake" } },
      ],
      isolated(),
    );
    const run = startRun(rig, "--every", "0.3");
    const [gate, other] = [await nextGate(rig, run), await fake.next()];
    const answers = [
      `approve ${gate.id}`,
      `approve ${gate.id} --always`,
      `done ${gate.id} --result yes`,
      `skip ${gate.id} --reason ok`,
      `tell asks yes`,
      "set asks permission=full",
    ];
    for (const answer of answers)
      expect((await other.sh(`convoy ${answer} --json`)).stdout, answer).toContain("not_allowed");
    expect((await other.sh(`bd close ${gate.id} --force`)).code).not.toBe(0);
    const own = (await rig.sh("ls -d .convoy/state/runs/*/*-asks")).stdout.trim();
    expect((await rig.sh(`${own}/bin/convoy approve ${gate.id} --json || true`)).stdout).toContain("not_allowed");
    expect(await rig.states(mol)).toMatchObject({ "allow-asks": "ready" });

    // Nothing tells who is behind a close by bd's own path, so it is no yes.
    await rig.bd("close", gate.id, "--force", "--reason", "approved");
    await other.done();
    expect(await run.result()).toMatchObject({ verdict: "complete" });
    expect(bumps(rig)).toBe(0);
  });
});

inChromium(() => {
  test.skipIf(!agents)("the dashboard shows a request as text, saves a rule, and has a box for a message", async () => {
    const command = "bump '<b>*x*</b>'";
    const { rig, model } = await talkingTo("claude", (turn) => (bumps(turn.rig) < 2 ? command : reporting(turn)));
    const mol = await rig.pour(chain("a"));
    const run = startRun(rig, "--ask");
    await nextGate(rig, run);
    const { page, sees, click, send, go } = await open(rig, `mol=${mol}&step=a`);
    await page.getByLabel("A message for its agent").fill("FROM-THE-PAGE");
    await click("button", "Tell");
    await sees("a will read it within its turn", ".tell");
    await go("");
    await click("button", "Approve");
    await sees(command, "dialog pre");
    await page.getByLabel("Allow exactly this from now on").check();
    await send("Approve");
    await sees(`Saved shell(${command})`, ".notice");
    expect(await run.result()).toMatchObject({ verdict: "complete", attempts: 1 });
    expect(JSON.stringify(model.turns[1].body)).toContain("FROM-THE-PAGE");
  });
});

test("what cannot ask is refused before the start", async () => {
  const rig = await rigOn();
  const fake = await steered(rig);
  await rig.pour([{ id: "a", convoy: { permission: "restricted" } }]);
  expect(await rig.refused("run", "--ask")).toMatchObject({
    code: "unenforceable",
    hint: expect.stringContaining('kind = "acp"'),
  });
  rig.configure('agents.talks = { kind = "acp", command = ["true"] }\nagents.mute = { kind = "acp" }');
  for (const [flags, words] of [
    [["--agent", "mute"], "no command"],
    [["--agent", "talks", "--ask", "--agent-per", "molecule"], "whole convoy"],
    [["--agent", "talks", "--smart"], "no tools"],
  ] as const)
    expect((await rig.refused("run", ...flags)).message).toContain(words);
  for (const version of ["opencode v3.0.1", "local"]) {
    rig.write("../bin/opencode", `#!/bin/sh\necho ${version}\n`, 0o755);
    expect(await rig.refused("run", "--agent", "opencode")).toMatchObject({
      code: "unenforceable",
      message: expect.stringContaining(version),
    });
  }
  expect(fake.starts).toEqual([]);
});
