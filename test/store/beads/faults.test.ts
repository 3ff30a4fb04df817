import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { newBead } from "../../../src/core/model/bead.ts";
import { update } from "../../../src/core/model/write.ts";
import { actorFor, closeCall, updateCall } from "../../../src/store/beads/update-calls.ts";
import { isRunning } from "../../support/child.ts";
import { isolated, repositoryRig } from "../../support/repository.ts";
import { chain, onBeads, onServer, rigOn } from "../../support/rig.ts";
import { runToEnd } from "../../support/steering.ts";

async function poured() {
  const rig = await rigOn("beads");
  return { rig, mol: await rig.pour(chain("a", "b")) };
}

onBeads("when bd fails", () => {
  test("a missing bd is an error, and never a switch to the local store", async () => {
    const { rig } = await poured();
    rmSync(join(rig.bin, "bd"));
    for (const args of [["next"], ["pour", "tour"]]) {
      expect(await rig.refused(...args)).toMatchObject({
        exit: 1,
        code: "bd_missing",
        hint: expect.stringContaining("Install bd"),
      });
    }
    expect(rig.has(".convoy/state/open")).toBe(false);
    expect((await rig.run("doctor")).code).toBe(1);
  });

  test.each(["done", "run"])("an outage as a step lands is the store's, and %s goes on after it", async (verb) => {
    const { rig, git } = await repositoryRig({}, "beads");
    const checks = [{ name: "test", run: `[ -e "${rig.top}/was" ] || touch "${rig.top}/was" "${rig.top}/down"` }];
    const work = `echo once >> "${rig.top}/worked"; touch made`;
    rig.configure(`agents.own.command = ${JSON.stringify(["sh", "-c", `${work}; convoy done --result made`])}`);
    const mol = await rig.pour([{ id: "a", convoy: { checks: ["test"] } }], isolated({ checks }));
    const said = "Dolt server unreachable at 127.0.0.1:1 and auto-start failed: Dolt server is not running on port 1";
    rig.injectFault(`if rm "${rig.top}/down" 2>/dev/null; then echo "${said}" >&2; exit 1; fi`);
    if (verb === "run") expect((await runToEnd(rig)).verdict).toBe("complete");
    else {
      await rig.sh(work, { cwd: (await rig.ok("claim", "a")).worktree });
      expect(await rig.refused("done", "a", "--result", "made")).toMatchObject({
        code: "store_unavailable",
        message: "bd cannot reach the Dolt server at 127.0.0.1:1. Your result is kept.",
      });
      await rig.ok("done", "a");
    }
    expect([rig.read("../worked"), rig.has("../down")]).toEqual(["once\n", false]);
    expect(await git(`diff --name-only main convoy/${mol}`)).toBe("made");
  });

  test("a bd that hangs is ended at the deadline, with its children", async () => {
    const { rig, mol } = await poured();
    rig.injectFault('sleep 1000 & echo $! > "$RIG/project/hung"; wait');
    const { code, json } = await rig.start(["claim", `${mol}.1`], { env: { CONVOY_BD_TIMEOUT: "2" } }).ended;
    expect({ code, error: json.error }).toMatchObject({
      code: 1,
      error: { code: "store_unavailable", message: expect.stringContaining("did not answer within 2s") },
    });
    await expect.poll(() => isRunning(Number(rig.read("hung")))).toBe(false);
    rig.injectFault();
    expect((await rig.ok("claim", "a")).claimed).toBe(true);
  });

  test("a failed, garbled or edgeless read is an error, and never an empty or complete convoy", async () => {
    const { rig, mol } = await poured();
    const withoutEdges = `"$BD" "$@" | node -e 'console.log(JSON.stringify(JSON.parse(fs.readFileSync(0)).map(({ dependencies, ...row }) => row)))'; exit`;
    for (const fault of [
      "echo boom >&2; exit 1",
      "echo '[{\"id\":'; exit 0",
      "exit 0",
      "kill -KILL $$",
      withoutEdges,
    ]) {
      rig.injectFault(fault);
      expect(await rig.refused("next", mol), fault).toMatchObject({ exit: 1, code: "store_unavailable" });
    }
  });

  test("lock errors are retried, and bd's JSON envelope is understood", async () => {
    const { rig } = await poured();
    const everyOther =
      'if [ -f "$RIG/odd" ]; then rm "$RIG/odd"; else touch "$RIG/odd"; echo "Error 1213 (40001): serialization failure" >&2; exit 1; fi';
    rig.injectFault(
      `${everyOther}\n[ "$1" = list ] && { echo '{"schema_version":1,"data":'; "$BD" "$@"; echo '}'; exit; }`,
    );
    expect((await rig.ok("next")).step.key).toBe("a");
    rig.injectFault(`if [ -n "$WRITES" ]; then ${everyOther}; fi`);
    expect((await rig.ok("next", "--claim")).claimed).toBe(true);
    expect((await rig.ok("done", "a", "--result", "once")).inputs[0].result).toBe("once");
  });

  test("a write that landed although bd failed is a success, and one that bd only claims is not", async () => {
    const { rig } = await poured();
    rig.injectFault('[ -n "$WRITES" ] && { "$BD" "$@" >/dev/null; echo "connection reset" >&2; exit 1; }');
    expect((await rig.ok("claim", "a")).claimed).toBe(true);
    rig.injectFault(`[ -n "$WRITES" ] && { [ "$1" = sql ] && echo '{"rows_affected":0}' || echo '[]'; exit 0; }`);
    expect((await rig.refused("done", "a", "--result", "x")).message).toContain("did not store");
    rig.injectFault();
    expect(await rig.states()).toEqual({ a: "in_progress", b: "blocked" });
  });

  test("the bd of a killed convoy finishes before the next writer starts, so it cannot write late", async () => {
    const { rig, mol } = await poured();
    await rig.ok("claim", "a");
    rig.injectFault(
      '[ -n "$WRITES" ] && rm "$RIG/bd-fault" && kill -KILL $PPID && until [ -f "$RIG/project/go" ]; do sleep 0.02; done',
    );
    expect((await rig.run("done", `${mol}.1`, "--result", "first")).signal).toBe("SIGKILL");
    const impatient = await rig.start(["done", `${mol}.1`, "--result", "second"], {
      env: { CONVOY_LOCK_TIMEOUT: "0.5" },
    }).ended;
    expect(impatient.json.error.message).toContain("has been locked");
    const patient = rig.start(["done", `${mol}.1`, "--result", "second"]);
    rig.write("go", "");
    expect((await patient.ended).json.error.code).toBe("already_closed");
    expect((await rig.ok("next")).inputs[0].result).toBe("first");
  });

  test("settings of bd's that narrow a listing do not hide steps", async () => {
    const { rig } = await poured();
    rig.write(
      ".beads/config.yaml",
      `${rig.read(".beads/config.yaml")}\ndirectory:\n  labels:\n    project: frontend\n`,
    );
    expect(
      (await rig.start(["next"], { env: { BD_AGENT_MODE: "1", BD_JSON_ENVELOPE: "1" } }).ended).json.progress.total,
    ).toBe(2);
  });
});

onServer("a bd that undoes writes", () => {
  test("is refused, and doctor gives the fix", async () => {
    const { rig } = await poured();
    rig.injectFault('[ "$1" = --version ] && echo "bd version 1.0.4" && exit');
    rmSync(join(rig.dir, ".beads/convoy/version.json"));
    rig.write(".beads/issues.jsonl", "{}\n");
    expect(await rig.refused("claim", "a")).toMatchObject({
      code: "store_unsafe",
      hint: expect.stringContaining("export.auto false"),
    });
    expect((await rig.run("doctor", "--json")).json.findings).toContainEqual(
      expect.objectContaining({ check: "bd", status: "fail", fix: expect.stringContaining("export.auto") }),
    );
  });
});

describe("the calls for an embedded bd", () => {
  const held = newBead("a-1", "T", "", { status: "in_progress", assignee: "bob#0123456789" });
  const [older, newer] = [false, true].map((guardsUpdates) => ({ guardsUpdates, closesAlone: true }));

  test("a release is guarded by what was read, where bd has guards", () => {
    const release = update(held, { status: "open", assignee: "" });
    const plain = ["update", "a-1", "--actor=bob#0123456789", "--status=open", "--assignee="];
    expect(updateCall(release, held, older)).toEqual(plain);
    expect(updateCall(release, held, newer)).toEqual([
      ...plain,
      "--if-assignee=bob#0123456789",
      "--if-status=in_progress",
    ]);
  });

  test("a claim is made without --claim where that would give it a lease", () => {
    const free = newBead("a-1", "T", "");
    const claim = update(free, { status: "in_progress", assignee: "bob" });
    expect(updateCall(claim, free, older)).toEqual(["update", "a-1", "--claim", "--actor=bob"]);
    expect(updateCall(claim, free, newer).join(" ")).toBe(
      "update a-1 --actor=bob --status=in_progress --assignee=bob --if-assignee= --if-status=open",
    );
  });

  test("a close is one call, under the claim's own name", () => {
    const close = update(held, { status: "closed", closeReason: "-x" });
    expect(updateCall(close, held, newer)).toBeUndefined();
    expect(closeCall(["a-1"], "-x", actorFor(close, held), newer).join(" ")).toBe(
      "todo done a-1 --actor=bob#0123456789 --reason=-x",
    );
  });
});
