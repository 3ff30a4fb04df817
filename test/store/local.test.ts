import { expect, test } from "vitest";
import { chain, rigOn } from "../support/rig.ts";

async function poured() {
  const rig = await rigOn();
  const mol = await rig.pour(chain("a", "b", "c"));
  return { rig, mol, file: `.convoy/state/open/${mol}.jsonl` };
}

test("the store hides itself from git, only grows, and sets finished convoys apart", async () => {
  const { rig, mol, file } = await poured();
  const before = rig.read(file);
  await rig.finish("a", "b");
  expect(rig.read(file).startsWith(before)).toBe(true);
  await rig.finish("c");
  expect([rig.has(file), rig.has(`.convoy/state/finished/${mol}.jsonl`)]).toEqual([false, true]);
  expect((await rig.sh("git init --quiet; git status --porcelain")).stdout).toBe("");
});

test("a torn last write is ignored, and the next write repairs it", async () => {
  const { rig, file } = await poured();
  await rig.finish("a");
  rig.write(file, Buffer.concat([Buffer.from(rig.read(file)), Buffer.from('{"id":"x","title":"🎉').subarray(0, -2)]));
  expect((await rig.ok("next")).inputs[0].result).toBe("a result");
  await rig.finish("b");
  expect(
    rig
      .read(file)
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).title),
  ).toHaveLength(6);
});

test("a file that an editor saved with a BOM, CRLF and no final newline loses nothing", async () => {
  const { rig, file } = await poured();
  await rig.finish("a");
  rig.write(file, `\uFEFF${rig.read(file).trim().replaceAll("\n", "\r\n")}`);
  await rig.finish("b");
  expect(await rig.states()).toEqual({ a: "done", b: "done", c: "ready" });
});

test.each([
  ["a line that is not JSON", (text) => text.replace('{"id"', "\0garbage"), /\.jsonl:1 is damaged/],
  ["a malformed field", (text) => text.replace('"order":1', '"order":"x"'), /\.jsonl:3 is damaged: "order"/],
  ["an empty file", () => "", /has no line for/],
  ["a newer format", (text) => text.replace('"v":1', '"v":2'), /has format 2, from a newer convoy/],
  [
    "a newer release's setting",
    (text) => text.replace('"order":0', '"order":0,"settings":{"teleport":[]}'),
    /the key "teleport", from a newer convoy/,
  ],
])("%s is reported with its place, left as it is, and harms no other convoy", async (_name, damage, message) => {
  const { rig, mol, file } = await poured();
  const other = await rig.pour(chain("x"));
  const damaged = damage(rig.read(file));
  rig.write(file, damaged);
  for (const args of [
    ["next", mol],
    ["done", `${mol}.1`, "--result", "x"],
  ])
    expect((await rig.refused(...args)).message).toMatch(message);
  expect(await rig.ok("list")).toMatchObject({ convoys: [{ mol: other }], unreadable: [{ mol }] });
  await rig.finish(`${other}.1`);
  expect((await rig.run("next")).code).toBe(1);
  expect((await rig.run("doctor")).stdout).toMatch(message);
  expect(rig.read(file)).toBe(damaged);
});

test("a lost line is a missing step, and never a smaller convoy", async () => {
  const { rig, mol, file } = await poured();
  rig.write(file, rig.read(file).replace(/^.*"key":"c".*\n/m, ""));
  expect(await rig.ok("next")).toMatchObject({
    state: "blocked",
    reason: "incomplete",
    detail: `missing from the store: ${mol}.3`,
  });
});

test("a read-only folder can be read, and refuses a write with the cause", async () => {
  const { rig, file } = await poured();
  const before = rig.read(file);
  expect((await rig.readOnly("next")).json.step.key).toBe("a");
  expect(await rig.readOnly("done", "a", "--result", "x")).toMatchObject({
    code: 1,
    stderr: "",
    json: { error: { code: "file_error", message: expect.stringContaining("permission is denied") } },
  });
  expect((await rig.readOnly("pour", "tour")).stderr).toMatch(/^error: Cannot use .*permission is denied\.\nnext: /);
  expect((await rig.readOnly("doctor")).code).toBe(1);
  expect(rig.read(file)).toBe(before);
});

test("a write that runs out of room is an error, and leaves nothing half written", async () => {
  const { rig, file } = await poured();
  const before = rig.read(file);
  const { json } = await rig.sh(`trap '' XFSZ; ulimit -f 8; convoy done a --result ${"x".repeat(15_000)}`);
  expect(json.error).toMatchObject({ code: "file_error", message: expect.stringContaining("size limit") });
  expect(rig.read(file)).toBe(before);

  rig.write("long.json", { formula: "long", steps: [{ id: "a", title: "A", description: "x".repeat(15_000) }] });
  expect((await rig.sh("trap '' XFSZ; ulimit -f 8; convoy pour long.json --json")).json.error.code).toBe("file_error");
  expect((await rig.sh("ls .convoy/state/open | wc -l")).stdout.trim()).toBe("1");
});

test("a run that meets a limit on file size says so, and is not killed by it", async () => {
  const rig = await rigOn();
  await rig.pour([
    { id: "a", convoy: { run: "true" } },
    { id: "b", needs: ["a"], convoy: { run: "printf %04000d 0" } },
  ]);
  const { code, json } = await rig.sh("ulimit -f 12; exec convoy run --json");
  expect([code, json?.error.message]).toEqual([1, expect.stringContaining("size limit")]);
});

test("the validation cache changes no answer: not when it is deleted or torn, nor when the file is edited in place", async () => {
  const { rig, mol, file } = await poured();
  await rig.ok("done", "a", "--result", 'A "result"\n🚚');
  const [seal, sealed] = [`.convoy/state/seals/${mol}`, await rig.ok("status")];
  const text = rig.read(seal);
  for (const content of ["", text.slice(0, 9), "\0".repeat(text.length)]) {
    rig.write(seal, content);
    expect(await rig.ok("status")).toEqual(sealed);
  }
  rig.write(seal, text);
  rig.write("edited", rig.read(file).replace('"order":1', '"order":""').replace("Do b", "Dob"));
  await rig.sh(`touch -r ${file} edited; cat edited > ${file}; touch -r edited ${file}`);
  expect((await rig.refused("next")).code).toBe("store_damaged");
});

test("a long history is stored once, and is read whole with or without the cache", async () => {
  const { rig, file } = await poured();
  const reasons = Array.from({ length: 12 }, (_, round) => `${round} ${"x".repeat(3000)}`);
  for (const reason of reasons) {
    await rig.ok("fail", "a", "--reason", reason);
    await rig.ok("retry", "a");
  }
  const stored = async () => (await rig.ok("show", "a")).history.flatMap(({ reason }) => reason ?? []);
  expect([await stored(), rig.read(file).split("5 xxx").length < 5]).toEqual([reasons, true]);
  await rig.sh("rm -r .convoy/state/seals");
  expect(await stored()).toEqual(reasons);
});
