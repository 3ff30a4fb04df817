import { readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { expect, test } from "vitest";
import { processRef } from "../../src/system/processes/liveness.ts";
import { PROJECT } from "../support/places.ts";
import { chain, type Rig, rigOn } from "../support/rig.ts";

const LOCK = ".convoy/state/lock";
const IMPATIENT = { env: { CONVOY_LOCK_TIMEOUT: "0.3" } };
const tickets = (rig: Rig) => readdirSync(join(rig.dir, LOCK)).filter((name) => !name.endsWith(".new"));

/** A process that runs some code with the real lock at hand. */
function withLock(rig: Rig, code: string) {
  const contents = `import { Lock } from "./src/system/lock/lock.ts"; import * as fs from "node:fs"; const take = () => Lock.acquire("${LOCK}", 1e6); ${code}`;
  const [{ text }] = buildSync({
    stdin: { contents, resolveDir: PROJECT },
    bundle: true,
    platform: "node",
    format: "esm",
    write: false,
  }).outputFiles;
  return rig.spawn(process.execPath, [rig.write(`../script-${Math.random()}.mjs`, text)]);
}

async function lockedRig() {
  const rig = await rigOn();
  await rig.pour([...chain("a"), { id: "b" }, { id: "c" }]);
  const holder = withLock(rig, 'await take(); console.log("held"); setInterval(() => {}, 1000);');
  await holder.prints(/held/);
  return { rig, holder };
}

function age(rig: Rig) {
  for (const name of tickets(rig)) utimesSync(join(rig.dir, LOCK, name), 1, 1);
}

test("a live owner's lock is never taken, however long it has been paused, and readers go on", async () => {
  const { rig, holder } = await lockedRig();
  holder.kill("SIGSTOP");
  age(rig);
  expect((await rig.start(["claim", "a"], IMPATIENT).ended).json.error.message).toContain(
    `locked by process ${holder.pid}`,
  );
  expect((await rig.ok("next")).step.state).toBe("ready");
  expect((await rig.run("doctor")).stdout).toContain(`held by process ${holder.pid}`);
});

test("a dead owner's lock is taken at once, by the waiters in the order they came", async () => {
  const { rig, holder } = await lockedRig();
  const waiters = [];
  for (const name of ["first", "second", "third"]) {
    waiters.push(rig.start(["next", "--claim", "--as", name]));
    await expect.poll(() => tickets(rig).length).toBe(waiters.length + 1);
  }
  // Dated ahead, so that staleness cannot be what frees it.
  holder.kill("SIGSTOP");
  utimesSync(
    join(
      rig.dir,
      LOCK,
      tickets(rig).find((name) => name.endsWith(".hold")),
    ),
    4e9,
    4e9,
  );
  holder.kill();
  const answers = await Promise.all(waiters.map(({ ended }) => ended));
  expect(answers.map(({ json }) => json.step.key)).toEqual(["a", "b", "c"]);
  expect(tickets(rig)).toEqual([]);
});

test("the lock of an owner that cannot be seen stands until it is stale", async () => {
  const rig = await rigOn();
  await rig.pour(chain("a"));
  const ticket = rig.write(`${LOCK}/0-elsewhere.hold`, {
    owner: { ...processRef(process.pid), host: "elsewhere", start: "0" },
  });
  utimesSync(ticket, 4e9, 4e9);
  expect((await rig.start(["claim", "a"], IMPATIENT).ended).json.error.message).toContain("on elsewhere");
  age(rig);
  expect((await rig.start(["claim", "a"], IMPATIENT).ended).code).toBe(0);
});

test("six processes that each take it 150 times never overlap", async () => {
  const rig = await rigOn();
  rig.write("count", "0");
  const increment = 'fs.writeFileSync("count", String(Number(fs.readFileSync("count", "utf8")) + 1))';
  const workers = Array.from({ length: 6 }, () =>
    withLock(rig, `for (let i = 0; i < 150; i++) { const lock = await take(); ${increment}; lock.release(); }`),
  );
  await Promise.all(workers.map(({ ended }) => ended));
  expect(rig.read("count")).toBe("900");
});
