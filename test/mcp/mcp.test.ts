import { expect, test } from "vitest";
import { isRunning } from "../support/child.ts";
import { connect } from "../support/mcp.ts";
import { chain, independent, onAnyStore, rigOn } from "../support/rig.ts";
import { startRun, steeredRig } from "../support/steering.ts";

const GATED = [{ id: "build" }, { id: "ok", type: "human", needs: ["build"], convoy: { rework: "build" } }];

test("every tool has both schemas and annotations, and their descriptions stay short", async () => {
  const { client, tools } = await connect(await rigOn());
  expect(
    tools.filter(({ inputSchema, outputSchema }) => !inputSchema.properties || !outputSchema?.required?.length),
  ).toEqual([]);
  const named = (is) => tools.filter(({ annotations }) => is(annotations)).map(({ name }) => name);
  expect(named(({ readOnlyHint }) => readOnlyHint)).toEqual(["gates", "list", "status", "show", "formulas", "wait"]);
  expect(named(({ openWorldHint }) => openWorldHint)).toEqual(["next", "claim", "done", "exec", "check", "run"]);
  const described = [...JSON.stringify(tools).matchAll(/"description":("(?:[^"\\]|\\.)*")/g)].map(([, text]) =>
    JSON.parse(text),
  );
  expect(described).toContain("Step id or key");
  // English takes more than three characters to a token.
  expect([client.getInstructions(), ...described].join(" ").length / 3).toBeLessThan(2000);
});

onAnyStore("through MCP alone", (store) => {
  test("the tour is poured and finished, and a client that cannot ask must pass on its user's answer", async () => {
    const rig = await rigOn(store);
    const { call } = await connect(rig);
    const { mol } = await call("pour", { formula: "tour", vars: { name: "Ada" } });
    let answer = await call("next", { claim: true });
    while (answer.state === "step") answer = await call("exec", { step: answer.step.id, claim: true });
    expect(answer.hint).toBe(`Only the user decides. Call answer_gate for ${mol}.4.`);
    expect((await call("done", { step: "review", result: "yes" })).error.code).toBe("wrong_kind");
    const [{ token }] = (await call("gates")).gates;
    const yes = { gate: "review", decision: "approve", token };
    expect(await call("answer_gate", yes)).toMatchObject({
      state: "gate",
      question: expect.stringContaining("> Hello, Ada!"),
    });
    for (const no of [
      { words: "Please do not send it" },
      { words: "Yes, but shorter" },
      { words: "Fine", rework: "greet" },
    ])
      expect((await call("answer_gate", { ...yes, ...no })).error.code).toBe("not_an_approval");
    expect((await call("answer_gate", { gate: "review", decision: "approve", token, words: "Go ahead" })).state).toBe(
      "step",
    );
    expect((await call("run", { target: mol })).run).toMatch(/^run-/);
    expect((await call("wait", { mol, seconds: 600 })).verdict).toBe("complete");
    expect((await call("show", { step: "review" })).history).toMatchObject([{ event: "approved", via: "mcp" }]);
    expect((await call("status")).steps.at(-1).result).toContain("To Ada");
    expect((await call("list", { all: true })).convoys).toMatchObject([{ mol }]);
  });
});

test("a client that can ask puts the gate to its user, whatever the model decides", async () => {
  const rig = await rigOn();
  await rig.pour(GATED);
  const asked = [];
  const replies = [
    () => ({ action: "cancel" }),
    () => ({ action: "decline" }),
    () => ({ action: "accept", content: {} }),
    () => ({ action: "accept", content: { decision: "reject", words: "Too short" } }),
    async () => {
      await rig.ok("reopen", "build", "--reason", "meanwhile");
      await rig.finish("build");
      return { action: "accept", content: { decision: "approve" } };
    },
    () => ({ action: "accept", content: { decision: "approve", words: "Good" } }),
  ];
  const { call } = await connect(rig, { user: (params) => replies[asked.push(params) - 1]() });
  const tryToApprove = async () =>
    call("answer_gate", {
      gate: "ok",
      decision: "approve",
      words: "The model says yes",
      token: (await call("gates")).gates[0]?.token,
    });
  expect((await tryToApprove()).error.code).toBe("not_ready");
  await call("done", { step: "build", result: "Built \u001b[2J it" });
  for (const _ of "123") expect((await tryToApprove()).error.message).toContain("The user gave no answer");
  expect(asked[0].message).toContain("> Built \\u001b[2J it");
  expect(await tryToApprove()).toMatchObject({ decision: "reject", rework: "build" });
  expect((await call("next")).inputs).toMatchObject([{ source: "rework", result: "Too short" }]);
  await rig.finish("build");
  expect((await tryToApprove()).error.code).toBe("outdated");
  expect((await tryToApprove()).state).toBe("complete");
  expect(await rig.ok("show", "ok")).toMatchObject({
    step: { result: "Good" },
    history: expect.arrayContaining([expect.objectContaining({ event: "approved", via: "mcp:elicitation" })]),
  });
});

test.each([
  ["in a form", () => ({ action: "accept", content: { words: "No, keep it" } })],
  ["through the model", undefined],
])("a no to an agent's question, given %s, is the step's input", async (_way, user) => {
  const rig = await rigOn();
  await rig.pour(chain("a"));
  const { call } = await connect(rig, { user });
  await call("ask", { step: "a", question: "May I drop the table?" });
  const [{ id, token }] = (await call("gates")).gates;
  await call("answer_gate", { gate: id, token, decision: "reject", words: "No, keep it" });
  expect(await call("next")).toMatchObject({ step: { key: "a" }, inputs: [{ result: "No, keep it" }] });
});

test("simultaneous calls get different steps, and every way of giving one up works", async () => {
  const rig = await rigOn();
  await rig.pour(independent(4));
  const { call } = await connect(rig);
  const names = ["w", "x", "y", "z"];
  const [w, x, y, z] = (await Promise.all(names.map((as) => call("next", { claim: true, as })))).map(
    ({ step }) => step.key,
  );
  expect([w, x, y, z].sort()).toEqual(["s1", "s2", "s3", "s4"]);
  expect((await call("done", { step: w, result: "not mine" })).error.code).toBe("not_holder");
  expect((await call("done", { step: w, reslt: "typo", result: "x", as: "w" })).error.message).toContain("reslt");
  await call("fail", { step: w, reason: "no", as: "w" });
  await call("unclaim", { step: x, as: "x" });
  await call("ask", { step: y, question: "Which?", as: "y" });
  await call("add", { title: "First", blocks: [x] });
  await call("done", { step: z, result: 'a "b"\r\n$c', as: "z" });
  expect(await rig.states()).toMatchObject({
    [w]: "failed",
    [x]: "blocked",
    [y]: "blocked",
    [z]: "done",
    first: "ready",
  });
  expect((await rig.ok("show", z)).step.result).toBe('a "b"\r\n$c');
  expect((await call("formulas")).formulas.map(({ name }) => name)).toContain("tour");
});

test("a red check keeps the step, and the same server can then finish it", async () => {
  const rig = await rigOn();
  const checks = [{ name: "test", run: "echo looking; test -f mended" }];
  await rig.pour([{ id: "a", convoy: { checks: ["test"] } }], { convoy: { checks } });
  const { call } = await connect(rig);
  await call("claim", { step: "a" });
  expect(await call("check")).toMatchObject({ ok: false, brief: expect.stringContaining("looking") });
  expect((await call("done", { step: "a", result: "x" })).error).toMatchObject({
    code: "check_failed",
    checks: [{ status: "failed" }],
  });
  rig.write("mended", "");
  expect((await call("done", { step: "a" })).state).toBe("complete");
});

test("wait is bounded, and cancelling a call or closing the client ends its command", async () => {
  const rig = await rigOn();
  await rig.pour([{ id: "a", convoy: { run: "test -f go || { echo $$ > next; mv next pid; exec sleep 600; }" } }]);
  const { call } = await connect(rig);
  expect((await call("wait", { seconds: 0.1 })).verdict).toBe("timeout");
  expect((await call("wait", { seconds: 601 })).error.message).toContain("600");
  await call("claim", { step: "a" });
  const cancel = new AbortController();
  const running = call("exec", { step: "a" }, cancel.signal).catch(() => "cancelled");
  await expect.poll(() => rig.has("pid")).toBe(true);
  cancel.abort();
  expect(await running).toBe("cancelled");
  await expect.poll(() => isRunning(Number(rig.read("pid")))).toBe(false);
  await expect.poll(async () => (await rig.run("unclaim", "a")).code).toBe(0);

  // It exits only once its calls have ended, so a wait that went on would hold it.
  const server = rig.start(["mcp"], { keepStdin: true });
  const send = (id: number, name: string, input: object) =>
    server.child.stdin.write(
      `${JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params: { name, arguments: input } })}\n`,
    );
  await rig.sh("rm pid");
  send(1, "wait", { seconds: 600 });
  send(2, "exec", { step: "a" });
  await expect.poll(() => rig.has("pid")).toBe(true);
  server.child.stdin.end();
  await expect.poll(() => server.child.exitCode).toBe(0);
  expect(isRunning(Number(rig.read("pid")))).toBe(false);
  expect((await rig.ok("show", "a")).history).toMatchObject([{ event: "unclaimed" }, { event: "stopped" }]);
  rig.write("go", "");
  expect((await call("exec", { step: "a" })).state).toBe("complete");
});

test("a run's worker can only report, and never answer a gate", async () => {
  const { rig, fake } = await steeredRig();
  await rig.pour([...chain("a"), { id: "ok", type: "human" }]);
  const run = startRun(rig);
  const worker = await fake.next();
  const user = () => ({ action: "accept", content: { decision: "approve" } });
  const { call } = await connect(rig, { user, env: { CONVOY_WORKER: worker.env.CONVOY_WORKER } });
  for (const [name, input] of [
    ["answer_gate", { gate: "ok" }],
    ["run", {}],
    ["pour", { formula: "tour" }],
  ] as const)
    expect((await call(name, input)).error.code).toBe("not_allowed");
  expect((await call("done", { step: "a", result: "mine" })).state).toBe("submitted");
  await worker.exit();
  expect((await run.result()).verdict).toBe("gated");
});
