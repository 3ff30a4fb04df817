import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { resetTimeIn } from "../../src/agents/port/reset-time.ts";
import { chain, onAnyStore, onBeads, rigOn } from "../support/rig.ts";
import { runToEnd, startRun, steered, steeredRig } from "../support/steering.ts";

const limit = (ms: number) => ({ stderr: `resetAt=${new Date(Date.now() + ms).toISOString()}\n` });
const events = async (rig, key: string) => (await rig.ok("show", key)).history.map(({ event }) => event);

test("no exit code and no words close a step: each attempt without a report is spent, and the last escalates", async () => {
  const { rig, fake } = await steeredRig();
  const mol = await rig.pour([
    { id: "a", convoy: { model: "small", escalate_to: "large" } },
    { id: "b", needs: ["a"] },
  ]);
  const run = startRun(rig);
  await (await fake.next()).exit(0, {
    stdout: `DONE. <promise>COMPLETE</promise>\n{"outcome":"done","text":"x"}\nconvoy done a --result x\n`,
  });
  const second = await fake.next();
  expect(second.prompt).toContain("fake exited with 0, and made no report.");
  await second.exit(1, { stdout: "429 rate limit, 401 unauthorized, quota exceeded", stderr: "TypeError: boom" });
  const third = await fake.next();
  expect(third.prompt).toContain("fake exited with 1, and made no report.\nTypeError: boom");
  expect((await third.sh("convoy fail --reason 'The API is gone'")).code).toBe(0);
  await third.exit();
  const fourth = await fake.next();
  expect(fourth.prompt).toContain("The API is gone");
  process.kill(fourth.pid, "SIGKILL");

  expect(fake.starts.map(({ env }) => `${env.CONVOY_ATTEMPT} ${env.CONVOY_MODEL}`)).toEqual([
    "1 small",
    "2 small",
    "3 small",
    "4 large",
  ]);
  expect(await run.result()).toMatchObject({
    ...{ code: 1, verdict: "failed", attempts: 4, hint: `convoy retry ${mol} && convoy run ${mol}` },
    undone: [
      { key: "a", state: "failed", why: "fake was ended by SIGKILL, and made no report." },
      { key: "b", why: "waits for a" },
    ],
  });
  expect((await rig.run("wait")).code).toBe(2);
});

onAnyStore("the count of attempts", (store) => {
  test("outlasts a restart, with its back-off, and retry resets it", async () => {
    const { rig, fake } = await steeredRig(store);
    await rig.pour(chain("a"));
    const first = startRun(rig, "--retry-delay", "1h");
    await (await fake.next()).exit(1);
    await first.prints(/Again at .*, in (?:1h|59m)/);
    first.kill();
    await first.ended;

    const second = startRun(rig, "--attempts", "2");
    await expect.poll(async () => (await rig.ok("status")).detail).toMatch(/has it: a is tried again in/);
    await rig.ok("stop");
    expect((await second.ended).stderr).toMatch(/still pauses a for .*convoy retry/);
    expect(await runToEnd(rig, "--attempts", "1")).toMatchObject({ verdict: "failed", attempts: 0 });
    expect(fake.starts).toHaveLength(1);

    await rig.ok("retry");
    const third = startRun(rig);
    const fresh = await fake.next();
    expect(fresh.env.CONVOY_ATTEMPT).toBe("1");
    await fresh.done();
    expect(await third.result()).toMatchObject({ verdict: "complete" });
  });
});

test("the back-off starts at --retry-delay and doubles", async () => {
  const rig = await rigOn();
  await rig.pour([{ id: "a", convoy: { run: "false", attempts: 3 } }]);
  expect(await runToEnd(rig, "--retry-delay", "0.2")).toMatchObject({ verdict: "failed", attempts: 3 });
  const { entries } = await rig.ok("logs", "a");
  const [, end1, start2, end2, start3, end3] = entries;
  const pauses = [
    [end1, start2],
    [end2, start3],
  ].map(([end, start]) => Date.parse(start.at) - Date.parse(end.at));
  expect([start2.at >= end1.notBefore, start3.at >= end2.notBefore, end3.notBefore]).toEqual([true, true, undefined]);
  expect(Date.parse(end2.notBefore) - Date.parse(start2.at), String(pauses)).toBeGreaterThanOrEqual(400);
});

test("a command gets one attempt, whatever --attempts says, and its timeout", async () => {
  const rig = await rigOn();
  await rig.pour([{ id: "a", convoy: { run: "echo so far; sleep 600", timeout: 0.5 } }]);
  expect(await runToEnd(rig, "--attempts", "3")).toMatchObject({
    attempts: 1,
    undone: [{ why: expect.stringMatching(/^The command was ended at its timeout of 0.5s.\nso far/) }],
  });
});

describe("an agent that does not end", () => {
  test("is ended at its timeout, and reported as timed out", async () => {
    const { rig } = await steeredRig();
    await rig.pour([{ id: "a", convoy: { timeout: 0.5, attempts: 1 } }]);
    expect(await runToEnd(rig)).toMatchObject({
      verdict: "failed",
      undone: [{ why: "fake timed out after 0.5s, and made no report." }],
    });
  });

  test("is ended for silence, if it is a known CLI, but not during a tool call", async () => {
    const rig = await rigOn();
    const fake = await steered(rig, "fake", 'kind = "cursor"');
    rig.env.CONVOY_SILENCE_TIMEOUT = "2";
    await rig.pour([{ id: "a", convoy: { attempts: 1 } }]);
    const run = startRun(rig);
    const agent = await fake.next();
    const call = { type: "tool_call", call_id: "1", tool_call: { shellToolCall: { args: { command: "make" } } } };
    await agent.print({ ...call, subtype: "started" });
    expect(await agent.sh("sleep 2.5")).toMatchObject({ code: 0 });
    await agent.print({ ...call, subtype: "completed" });
    expect(await run.result()).toMatchObject({
      undone: [{ why: "fake timed out after 2s without an event, and made no report." }],
    });
  });

  test("is ended a grace period after its report, and the step is done", async () => {
    const { rig, fake } = await steeredRig();
    rig.env.CONVOY_EXIT_GRACE = "0.2";
    await rig.pour(chain("a"));
    const run = startRun(rig);
    const agent = await fake.next();
    await agent.sh("convoy done --result 'All there'");
    await agent.gone;
    expect(await run.result()).toMatchObject({ verdict: "complete", attempts: 1 });
    expect((await rig.ok("show", "a")).step.result).toBe("All there");
  });
});

describe("a rate limit", () => {
  test("with a reset is waited out at no cost, across a restart, while another agent's steps go on", async () => {
    const { rig, fake } = await steeredRig();
    const other = await steered(rig, "other");
    rig.configure('agent = "fake"');
    await rig.pour([
      { id: "a", priority: 0 },
      { id: "b", priority: 1 },
      { id: "c", convoy: { agent: "other" } },
    ]);
    const first = startRun(rig, "--attempts", "1");
    const limited = await fake.next("a");
    const resetAt = Date.now() + 2500;
    // As an agent two hours east of Greenwich would write it.
    await limited.exit(75, { stderr: `resetAt=${new Date(resetAt + 7_200_000).toISOString().replace("Z", "+02:00")}` });
    await (await other.next("c")).done();
    await first.prints(/✓ c/);
    first.kill("SIGTERM");
    await first.ended;

    const second = startRun(rig, "--attempts", "1");
    for (const key of ["a", "b"]) {
      const worker = await fake.next(key);
      expect(worker.at).toBeGreaterThanOrEqual(resetAt);
      expect(worker.env.CONVOY_ATTEMPT).toBe("1");
      await worker.done();
    }
    expect(await second.result()).toMatchObject({ verdict: "complete" });
  });

  test("that a run of another convoy met holds for this one too, and retry lifts it", async () => {
    const { rig, fake } = await steeredRig();
    const mols = [await rig.pour(chain("a")), await rig.pour(chain("b"))];
    const first = startRun(rig, mols[0]);
    await (await fake.next()).exit(75, limit(3_600_000));
    await first.prints(/paused/);
    const second = startRun(rig, mols[1]);
    await second.prints(/took/);
    expect(await rig.ok("stop", mols[1])).toMatchObject({ molecules: [{ verdict: "stopped" }] });
    expect(fake.starts).toHaveLength(1);
    expect((await rig.ok("retry", mols[0])).retried).toMatchObject([{ key: "a" }]);
    await (await fake.next("a")).done();
    expect(await first.result()).toMatchObject({ verdict: "complete", attempts: 1 });
  });

  test("parks after ten waits in a row", async () => {
    const rig = await rigOn();
    rig.configure(
      `agents.walled.command = ["sh", "-c", "echo x >> starts; echo resetAt=2020-01-01T00:00:00Z >&2; exit 75"]`,
    );
    await rig.pour(chain("a"));
    expect(await runToEnd(rig)).toMatchObject({
      code: 0,
      verdict: "parked",
      attempts: 0,
      detail: expect.stringContaining("after 10 waits in a row"),
    });
    expect(rig.read("starts")).toBe("x\n".repeat(11));
  });

  test("with no reset parks every convoy of that agent at once, with the message, and wait says stuck", async () => {
    const { rig, fake } = await steeredRig();
    const mols = [await rig.pour(chain("a")), await rig.pour(chain("b"))];
    const run = startRun(rig, "--open", "--strict");
    await (await fake.next()).exit(75, { stderr: "Usage was switched off by your admin" });
    const parked = { verdict: "parked", attempts: 0, detail: expect.stringContaining("switched off by your admin") };
    expect(await run.result()).toMatchObject({ code: 2, molecules: [parked, parked] });
    expect(fake.starts).toHaveLength(1);
    const { code, json } = await rig.run("wait", mols[1], "--json");
    expect({ code, ...json.molecules[0] }).toMatchObject({ code: 2, reason: "parked", hint: `convoy run ${mols[1]}` });
    await rig.ok("claim", `${mols[1]}.1`);
    await rig.ok("unclaim", `${mols[1]}.1`);
    expect(await rig.ok("status", mols[1])).toMatchObject({ verdict: "unsettled" });
  });

  test.each([
    ["Suggested retry after 3600s", "2026-12-25T13:00:00Z"],
    ["Please try again in 1m30s.", "2026-12-25T12:01:30Z"],
    ["try again in 2 hours 5 minutes", "2026-12-25T14:05:00Z"],
    ["try again in 250ms", "2026-12-25T12:00:00.250Z"],
    ["You've hit your limit · resets 5pm (America/New_York)", "2026-12-25T22:01:00Z"],
    ["resets 1:30am (Asia/Kolkata)", "2026-12-25T20:01:00Z"],
    ["resets Jan 2, 9am (Europe/Berlin)", "2027-01-02T08:01:00Z"],
    ["try again at Dec 28th, 2026 5:50 AM UTC", "2026-12-28T05:51:00Z"],
    ["try again at 11:58 AM UTC", "2026-12-25T11:59:00Z"],
    ["resets 5pm (Mars/Olympus)", undefined],
    ["try again later, or reset 2 of them", undefined],
  ])("%s", (text, time) => {
    expect(resetTimeIn(text, Date.parse("2026-12-25T12:00:00Z"))).toBe(time && Date.parse(time));
  });
});

describe("a worker", () => {
  test("can ask a person at no cost, and gets the answer as an input", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour(chain("a"));
    const first = startRun(rig, "--attempts", "1");
    const asker = await fake.next();
    expect((await asker.sh("convoy ask 'Postgres or SQLite?' --json")).stdout).toContain('"state":"submitted"');
    await asker.exit();
    expect(await first.result()).toMatchObject({ verdict: "gated", attempts: 0 });
    const [gate] = (await rig.ok("gates")).gates;
    expect(gate).toMatchObject({
      key: "ask-a",
      title: "Postgres or SQLite?",
      commands: { approve: expect.stringContaining("--note") },
    });
    await rig.ok("approve", gate.id, "--note", "Neither: files");

    const second = startRun(rig, "--attempts", "1");
    const informed = await fake.next();
    expect(informed.prompt).toMatch(/answer to "Postgres or SQLite\?"\n```\nNeither: files/);
    await informed.done();
    expect(await second.result()).toMatchObject({ verdict: "complete" });
  });

  test("cannot answer, skip, force, set or trust, nor touch another step, and its report does not touch the store", async () => {
    const { rig, fake } = await steeredRig();
    const mol = await rig.pour([
      { id: "a" },
      { id: "b" },
      { id: "ok", type: "human" },
      { id: "c", convoy: { run: "convoy approve ok" } },
    ]);
    const run = startRun(rig, "--jobs", "1");
    const worker = await fake.next("a");
    const barred = [
      "approve ok",
      "reject ok --reason x",
      "done ok --result yes",
      "skip b --reason x",
      "unclaim a --force",
      "set a attempts=9",
      "trust --yes",
      "retry",
      "reopen a --reason x",
      `cancel ${mol} --reason x`,
      "run",
      "pour tour",
      "clean",
      "stop",
      "claim b",
      "next --claim",
      "done b --result x",
      "exec c",
    ];
    const { stdout } = await worker.sh(barred.map((line) => `convoy ${line} --json`).join("\n"));
    expect(
      stdout
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line).error?.code),
    ).toEqual(barred.map(() => "not_allowed"));

    const before = rig.read(`.convoy/state/open/${mol}.jsonl`);
    expect(await worker.sh("convoy done a --result ' '")).toMatchObject({ code: 1 });
    expect(JSON.parse((await worker.sh("cd / && convoy done $CONVOY_STEP --result first")).stdout)).toMatchObject({
      state: "submitted",
      step: { key: "a" },
    });
    expect(await worker.sh("convoy done a --result first")).toMatchObject({ code: 0 });
    expect(await worker.sh("convoy fail a --reason second")).toMatchObject({ code: 5 });
    expect(rig.read(`.convoy/state/open/${mol}.jsonl`)).toBe(before);
    await worker.exit(1);
    await (await fake.next("b")).done();
    await run.ended;
    expect(await rig.states()).toEqual({ a: "done", b: "done", ok: "ready", c: "failed" });
  });

  test("can add only so many steps, which keep its limits, and a step put before its own costs it no attempt", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour([{ id: "a", convoy: { readonly: true, deny: ["rm"] } }]);
    const run = startRun(rig, "--jobs", "1", "--attempts", "1");
    const worker = await fake.next();
    const { stdout } = await worker.sh(
      "for i in $(seq 21); do convoy add x$i --human --blocks a --json | cut -c1-30; done",
    );
    expect(
      stdout
        .trim()
        .split("\n")
        .map((line) => line.includes("not_allowed")),
    ).toEqual([...Array(20).fill(false), true]);
    await worker.done();
    expect(await run.result()).toMatchObject({ verdict: "gated", attempts: 0 });
    expect((await rig.ok("show", "x1")).step.settings).toEqual({ readonly: true, deny: ["rm"] });
  });

  test("is no worker in another workspace, where its done is not its report", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour(chain("a"));
    const run = startRun(rig, "--attempts", "1");
    const worker = await fake.next();
    const { stdout } = await worker.sh(
      "git init -q ../scratch; cd ../scratch; convoy pour tour; convoy done --result inner; convoy done a --result inner",
    );
    expect(stdout).toMatch(/^cv-mol-.*"usage".*"not_found"/s);
    await worker.exit();
    expect(await run.result()).toMatchObject({ verdict: "failed" });
  });

  test("whose turn failed has not reported, whatever it said on the way", async () => {
    const rig = await rigOn();
    const fake = await steered(rig, "fake", 'kind = "codex", env = { CODEX_API_KEY = "made-up" }');
    await rig.pour([{ id: "a", convoy: { readonly: true } }]);
    const run = startRun(rig);
    const worker = await fake.next();
    const text = JSON.stringify({ outcome: "done", text: "I will begin with the diff." });
    await worker.print(
      { type: "item.completed", item: { id: "1", type: "agent_message", text } },
      { type: "turn.failed", error: { message: "Quota exceeded. Check your plan." } },
    );
    await worker.exit(1);
    expect(await run.result()).toMatchObject({ verdict: "parked" });
  });

  test("whose result is too long to store has it kept in a file", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour(chain("a"));
    const run = startRun(rig);
    const long = "<finding> 🚚\n".repeat(5000);
    await (await fake.next()).done(long);
    expect(await run.result()).toMatchObject({ verdict: "complete" });
    await rig.sh("rm -r .convoy/state/runs");
    expect(readFileSync(/All of it is in (.+?\.md)/.exec((await rig.ok("show", "a")).step.result)[1], "utf8")).toBe(
      long,
    );
  });

  test("is stopped when its inputs are reopened or its convoy cancelled, and what it had reported is kept", async () => {
    const { rig, fake } = await steeredRig();
    const mol = await rig.pour(chain("a", "b"));
    const run = startRun(rig, "--attempts", "1");
    await (await fake.next("a")).done();
    const stale = await fake.next("b");
    await stale.sh("convoy done --result 'Built on the old design'");
    await rig.ok("reopen", "a", "--reason", "Think again");
    await stale.gone;
    await (await fake.next("a")).done();
    const fresh = await fake.next("b");
    expect(await events(rig, "b")).toEqual(["refused", "claimed"]);
    await rig.ok("cancel", mol, "--reason", "Dropped");
    await fresh.gone;
    expect(await run.result()).toMatchObject({ code: 2, verdict: "stuck" });
  });
});

onAnyStore("ask in the loop", (store) => {
  test("gives the step back, and offers it again with the answer", async () => {
    const rig = await rigOn(store);
    await rig.pour(chain("a"));
    expect(await rig.refused("ask", "Which?")).toMatchObject({ exit: 1, hint: expect.stringContaining("--step") });
    await rig.ok("claim", "a");
    expect(await rig.refused("ask", "Which?", "--step", "a", "--as", "bob")).toMatchObject({ code: "not_holder" });
    const { step } = await rig.ok("ask", "Which?\nA or B.");
    expect(await rig.ok("next")).toMatchObject({
      state: "gate",
      step: { id: step.id, description: "Which?\nA or B." },
      inProgress: [],
    });
    await rig.ok("approve", step.id, "--note", "B");
    expect(await rig.ok("next", "--claim")).toMatchObject({
      step: { key: "a" },
      inputs: [{ source: "gate", result: "B" }],
    });
  });
});

onBeads("on beads", () => {
  test("an outage costs no attempt and no result, and a step that its worker closed with bd is done", async () => {
    const { rig, fake } = await steeredRig("beads");
    const mol = await rig.pour(chain("a", "b"));
    const run = startRun(rig, "--attempts", "1");
    const a = await fake.next();
    expect((await rig.bdJson("show", mol))[0]).toMatchObject({
      status: "in_progress",
      assignee: expect.stringMatching(/^run-/),
    });
    rig.injectFault('echo "connection refused" >&2; exit 1');
    await a.done();
    await run.prints(/Trying again/);
    rig.injectFault();
    const b = await fake.next();
    expect(b.prompt).toContain("a result");
    expect(await b.sh('bd close "$CONVOY_STEP" --force --reason "By hand"')).toMatchObject({ code: 0 });
    await b.exit();
    expect(await run.result()).toMatchObject({ verdict: "complete" });
    expect(fake.starts).toHaveLength(2);
  });
});
