import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { repositoryRig } from "../support/repository.ts";
import { chain, independent, type Rig, rigOn, succeeded } from "../support/rig.ts";

const SESSION = "0f0e0d0c-aaaa-bbbb-cccc-0123456789ab";
const CHECK = '[[checks]]\nname = "test"\nrun = "echo ran >> ../ran; ! grep -r BUG src"\n';

function hooksOf(rig: Rig, ...flags: string[]) {
  return async (name: string, more = {}, env = {}) => {
    const input = JSON.stringify({ hook_event_name: name, session_id: SESSION, cwd: rig.dir, ...more });
    const { stdout, stderr } = succeeded(await rig.start(["hook", ...flags], { input, env, cwd: rig.top }).ended);
    expect(stderr).toBe("");
    return stdout === "" ? undefined : JSON.parse(stdout);
  };
}

async function claudeIn(rig: Rig) {
  rig.env.CLAUDE_CODE_SESSION_ID = SESSION;
  return hooksOf(rig);
}

const subagent = (rig: Rig, id: string, transcript: string, type = "general-purpose") => ({
  agent_id: id,
  agent_type: type,
  agent_transcript_path: rig.write(`../${id}.jsonl`, transcript),
});

test("with no convoy and no check, it says and writes nothing, and it refuses what is no event", async () => {
  const rig = await rigOn();
  const hook = hooksOf(rig);
  for (const name of ["SessionStart", "Stop", "SubagentStart", "SubagentStop", "PostToolUse", "Unknown"])
    expect(await hook(name, { agent_id: "a" })).toBeUndefined();
  expect([readdirSync(rig.dir), rig.has("../home/.local")]).toEqual([[".git"], false]);
  // Exit 2 would block the agent.
  for (const input of ["", "{", "[]"]) expect((await rig.start(["hook"], { input }).ended).code).toBe(1);
});

test("at a start it gives the held step and its inputs, to its holder alone, and within Claude Code's limit", async () => {
  const rig = await rigOn();
  const hook = await claudeIn(rig);
  await rig.pour([{ id: "a" }, { id: "b", needs: ["a"], description: "Paint it" }, { id: "c", needs: ["b"] }]);
  await rig.ok("done", "a", "--result", "Use blue", "--claim");
  const told = async (more = {}) =>
    (await hook("SessionStart", { source: "compact", ...more }))?.hookSpecificOutput.additionalContext;
  expect(await told()).toMatch(/^You hold the step b .*convoy done .*> Paint it.*Its input from a:\n> Use blue$/s);
  expect(await told({ session_id: "another" })).toBeUndefined();
  expect(await hook("SessionStart", {}, { CONVOY_WORKER: join(rig.top, "attempt") })).toBeUndefined();
  await rig.ok("done", "b", "--result", "x".repeat(15_000), "--claim");
  expect(await told()).toMatch(/^.{8000,9500}convoy show \S+$/s);
});

test("a stop with a held step is sent back once, once more after a red check, and never towards a gate", async () => {
  const rig = await rigOn();
  const hook = await claudeIn(rig);
  const checks = [{ name: "test", run: "echo 2 tests failed; false" }];
  await rig.pour([{ id: "a", convoy: { checks: ["test"] } }, { id: "b" }], { convoy: { checks } });
  expect(await hook("Stop")).toBeUndefined();
  await rig.ok("claim", "a");
  expect(await hook("Stop", { stop_hook_active: true })).toBeUndefined();
  const both = await Promise.all([hook("Stop"), hook("Stop")]);
  expect(both.filter(Boolean)).toEqual([{ decision: "block", reason: expect.stringContaining("You hold the step a") }]);
  await rig.refused("done", "a", "--result", "x");
  expect((await hook("Stop")).reason).toMatch(/A blocking check is red.*2 tests failed/s);
  expect(await hook("Stop")).toBeUndefined();
  await rig.ok("claim", "b");
  await rig.ok("add", "May I?", "--human", "--blocks", "b");
  expect(await hook("Stop")).toBeUndefined();
});

test("a subagent answers for its own claims only, and its parent hears of one that it left", async () => {
  const rig = await rigOn();
  const hook = await claudeIn(rig);
  await rig.pour(independent(3));
  await rig.ok("claim", "s1");
  const { stdout } = await rig.run("claim", "s2", "--as", "painter");
  const painter = subagent(rig, "one", JSON.stringify({ content: stdout }));
  const named = subagent(rig, "two", "{}");
  const [, name] = /--as (\S+)/.exec((await hook("SubagentStart", named)).hookSpecificOutput.additionalContext);
  expect(await hook("SubagentStop", named)).toBeUndefined();
  await rig.ok("claim", "s3", "--as", name);
  expect((await hook("SubagentStop", named)).reason.match(/You hold the step \w+/g)).toEqual(["You hold the step s3"]);
  expect((await hook("SubagentStop", painter)).reason).toMatch(/convoy done \S+\.2 --as painter/);
  expect(await hook("SubagentStop", { ...painter, stop_hook_active: true })).toBeUndefined();
  expect((await hook("PostToolUse")).hookSpecificOutput.additionalContext).toContain("stopped while it held s2");
  expect(await hook("PostToolUse")).toBeUndefined();
});

test("with no convoy, trusted checks judge a subagent that wrote, and a red that remains reaches its parent", async () => {
  const { rig } = await repositoryRig({ ".convoy/config.toml": CHECK, "src/a": "" });
  const hook = hooksOf(rig);
  const work = async (agent: object, content?: string) => {
    await hook("SubagentStart", agent);
    if (content) rig.write("src/a", content);
    return hook("SubagentStop", agent);
  };
  expect(await work(subagent(rig, "early", '{"name":"Edit"}'), "BUG")).toEqual({
    systemMessage: expect.stringContaining("convoy trust"),
  });
  expect((await hook("PostToolUse")).hookSpecificOutput.additionalContext).toContain("was not checked");
  await rig.ok("trust", "--yes");
  expect(await work(subagent(rig, "idle", '{"name":"Bash"}'))).toBeUndefined();
  expect(await work(subagent(rig, "reader", '{"name":"Read"}'), "BUG of another")).toBeUndefined();
  expect(await work(subagent(rig, "scout", '{"name":"Bash"}', "Explore"), "BUG of a third one")).toBeUndefined();
  expect(rig.has("../ran")).toBe(false);

  const [mender, stubborn] = ["mender", "stubborn"].map((id) => subagent(rig, id, '{"name":"Bash"}'));
  expect((await work(mender, "BUG 1")).reason).toContain("src/a:BUG 1");
  rig.write("src/a", "fine");
  expect([await hook("SubagentStop", { ...mender, stop_hook_active: true }), await hook("PostToolUse")]).toEqual([
    undefined,
    undefined,
  ]);
  expect((await work(stubborn, "BUG 22")).decision).toBe("block");
  expect(await hook("SubagentStop", stubborn)).toBeUndefined();
  // One that ran in the background has no tool call left to return in.
  expect((await hook("Stop")).reason).toMatch(/stubborn changed files.*BUG 22/s);
  expect(await hook("Stop")).toBeUndefined();
  expect(rig.has(".convoy/state/open")).toBe(false);
});

test("a broken config is told once in a session, and a missing bd never", async () => {
  const rig = await rigOn();
  const hook = hooksOf(rig);
  rig.write(".beads/metadata.json", "{}");
  expect(await hook("Stop")).toBeUndefined();
  rig.configure("jbos = 1");
  expect([await hook("Stop"), await hook("Stop")]).toEqual([
    { systemMessage: expect.stringContaining("jbos") },
    undefined,
  ]);
});

test("after /clear, Claude Code is told of the step that its process still holds, and under which name", async () => {
  const rig = await rigOn();
  await rig.pour(chain("a"));
  rig.write("../event", { hook_event_name: "SessionStart", session_id: "second", source: "clear" });
  const script = rig.write(
    "../claude",
    "CLAUDE_CODE_SESSION_ID=first convoy claim a >/dev/null; convoy hook < ../event; exit",
  );
  const { json } = succeeded(await rig.spawn("sh", [script]).ended);
  expect(json.hookSpecificOutput.additionalContext).toMatch(/convoy done \S+ --as claude:first/);
});

test("Cursor is answered in its own words, and not after its user has interrupted", async () => {
  const rig = await rigOn();
  await rig.pour(chain("a"));
  rig.env.CONVOY_ACTOR = "cursor";
  await rig.ok("claim", "a");
  const hook = hooksOf(rig, "--agent", "cursor");
  const cursors = { session_id: undefined, cwd: undefined, conversation_id: "c", workspace_roots: [rig.dir] };
  expect(await hook("sessionStart", cursors)).toEqual({ additional_context: expect.stringContaining("You hold") });
  expect(await hook("stop", { ...cursors, status: "aborted" })).toBeUndefined();
  expect(await hook("stop", { ...cursors, loop_count: 0 })).toEqual({
    followup_message: expect.stringContaining("You hold"),
  });
});
