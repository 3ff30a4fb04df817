import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRunning } from "../../support/child.ts";
import { cloneOf } from "../../support/clones.ts";
import { onServer, type Rig, rigOn } from "../../support/rig.ts";

const SHORT = { env: { CONVOY_LEASE: "10s" } };
const OUTAGE = 'echo "Dolt server unreachable at 10.0.0.1:3306: dial tcp" >&2; exit 1';

/** Variables for a convoy whose clock is a number of days off. */
function skewed(rig: Rig, days: number) {
  const script = `const { now } = Date; Date.now = () => now() + ${days} * 86400000;`;
  return { NODE_OPTIONS: `--require ${rig.write("../skew.cjs", script)}` };
}

/** A run whose step goes on until its HOME has the file "go". The result lists the earlier attempts that still ran. */
async function runAtWork(options = {}) {
  const rig = await rigOn("beads");
  const pids = join(rig.top, "pids");
  const run = `for pid in $(cat ${pids} 2>/dev/null); do grep -qs '^State:.[^Z]' /proc/$pid/status && echo "overlaps $pid"; done
echo $$ >> ${pids}
until [ -e "$HOME/go" ]; do sleep 0.05; done
echo "in $HOME"`;
  const mol = await rig.pour([
    { id: "long", convoy: { run } },
    { id: "mine", convoy: { run: "true" } },
  ]);
  await rig.ok("claim", "mine", "--as", "carol");
  const other = cloneOf(rig);
  await other.ok("trust", mol, "--yes");
  const first = rig.start(["run", mol, "--follow", "--every", "1", "--json"], options);
  await expect.poll(() => existsSync(pids)).toBe(true);
  const isAtWork = () => readFileSync(pids, "utf8").split("\n").filter(Boolean).map(Number).some(isRunning);
  return { rig, other, mol, first, isAtWork };
}

const resultOf = async (rig: Rig) => (await rig.ok("show", "long")).step.result;

onServer("a run's lease", () => {
  const OUT_OF_TOUCH = {
    "cut off": { begin: ({ rig }) => rig.injectFault(OUTAGE), end: ({ rig }) => rig.injectFault() },
    suspended: { begin: ({ first }) => first.child.kill("SIGSTOP"), end: ({ first }) => first.child.kill("SIGCONT") },
  };
  test.each(Object.entries(OUT_OF_TOUCH))(
    "when it is %s, its worker ends, a host with a slow clock takes over, and a person's claim stands",
    async (_name, { begin, end }) => {
      const scene = await runAtWork(SHORT);
      const { other, first } = scene;
      begin(scene);
      other.write("../home/go", "");
      other.start(["run", "--open", "--follow", "--every", "1"], {
        env: { CONVOY_LEASE: "30s", ...skewed(other, -1) },
      });
      await expect.poll(() => resultOf(other), { interval: 1000 }).toBe(`in ${other.env.HOME}`);

      end(scene);
      expect((await first.ended).json.molecules).toMatchObject([{ attempts: 0 }]);
      expect(await resultOf(other)).toBe(`in ${other.env.HOME}`);
      expect((await other.ok("next")).inProgress).toMatchObject([{ key: "mine", holder: "carol" }]);
    },
  );

  test("when it has run out and nobody has taken the convoy, the run goes on at no cost", async () => {
    const { rig, other, first, isAtWork } = await runAtWork(SHORT);
    rig.injectFault(OUTAGE);
    await expect.poll(async () => (await other.ok("status")).detail, { interval: 1000 }).toContain("ready: long");
    expect(isAtWork()).toBe(false);
    expect((await other.ok("status")).run).toBeUndefined();
    await other.ok("skip", "mine", "--reason", "Not needed", "--as", "carol");
    rig.write("../home/go", "");
    rig.injectFault();
    expect((await first.ended).json.molecules).toMatchObject([{ verdict: "complete", attempts: 1 }]);
    expect(await resultOf(other)).toBe(`in ${rig.env.HOME}`);
  });

  test("a command that succeeds while its run is suspended is not run again", async () => {
    const { rig, other, first, isAtWork } = await runAtWork(SHORT);
    first.child.kill("SIGSTOP");
    rig.write("../home/go", "");
    await expect.poll(isAtWork).toBe(false);
    await expect.poll(async () => (await other.ok("status")).run, { interval: 1000 }).toBeUndefined();
    first.child.kill("SIGCONT");
    await expect.poll(() => resultOf(other), { interval: 1000 }).toBe(`in ${rig.env.HOME}`);
    expect(rig.read("../pids").trim().split("\n")).toHaveLength(1);
  });

  test("is renewed, and is not ended by a host whose clock is ahead", async () => {
    const { rig, other, mol, isAtWork } = await runAtWork({ env: { CONVOY_LEASE: "60s" } });
    const until = async () => (await rig.bdJson("list", "--id", mol))[0].metadata.convoy_lease.until;
    const first = await until();
    const { json } = await other.start(["run", mol, "--json"], { env: skewed(other, 1) }).ended;
    expect(json.molecules).toMatchObject([{ verdict: "occupied" }]);
    await expect.poll(until, { interval: 1000 }).toBeGreaterThan(first);
    expect(isAtWork()).toBe(true);
  });
});

test("a lease that is too short to renew is refused before anything starts", async () => {
  const rig = await rigOn();
  const { json } = await rig.start(["run", "tour", "--json"], { env: { CONVOY_LEASE: "1s" } }).ended;
  expect(json.error).toMatchObject({ code: "bad_config", hint: "Give 10s or more." });
});
