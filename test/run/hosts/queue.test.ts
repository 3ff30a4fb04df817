import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startCluster } from "../../support/cluster.ts";
import { LAZY_GO } from "../../support/dolt.ts";
import { systemBin } from "../../support/guard.ts";
import { beads, chain, formulaOf, long, onHosts, scratch } from "../../support/rig.ts";

async function clusterOf(names: string[], env = {}) {
  const top = mkdtempSync(join(scratch, "hosts-"));
  const cluster = await startCluster(top, names, beads, systemBin(scratch), { ...LAZY_GO, ...env });
  onTestFinished(cluster.close);
  return cluster;
}

// A step stops here for as long as its host's HOME has the file "pause-KEY".
const PAUSABLE = `pause="$HOME/pause-$CONVOY_STEP_KEY"
[ ! -e "$pause" ] || echo "$CONVOY_MOL" > "$HOME/paused"
while [ -e "$pause" ]; do sleep 0.05; done`;
const pause = (host, key: string) => writeFileSync(join(host.home, `pause-${key}`), "");
const resume = (host, key: string) => rmSync(join(host.home, `pause-${key}`));
async function pausedIn(host) {
  await expect.poll(() => existsSync(join(host.home, "paused")), { timeout: 600_000 }).toBe(true);
  return (await host.sh('cat "$HOME/paused"; rm "$HOME/paused"')).stdout.trim();
}

const commands = (keys: string[], run: string) => chain(...keys).map((step) => ({ ...step, convoy: { run } }));
const follow = (host, ...flags: string[]) =>
  host.start(["convoy", "run", "--open", "--follow", "--jobs", "1", ...flags]);
const closedBy = (host) =>
  host.ledger().filter(({ event, outcome }) => event === "attempt_ended" && outcome === "done");
const takenBy = (host) => host.ledger().flatMap(({ event, mol }) => (event === "convoy_taken" ? mol : []));

onHosts("hosts on one Dolt server", () => {
  const count = long ? 12 : 6;
  test(`three finish ${count} convoys, each step once and with nobody's help, though one is killed and another cut off and let back in`, async () => {
    const { hub, hosts, pour } = await clusterOf(["ash", "birch", "cedar"], { CONVOY_LEASE: "40s" });
    const [ash, birch, cedar] = hosts;
    const keys = ["s1", "s2", "s3", "s4", "s5"];
    const run = `${PAUSABLE}\necho "$CONVOY_STEP_KEY" >> steps.txt; hostname`;
    const mols = await pour(
      formulaOf(commands(keys, run), { convoy: { isolation: "worktree", remote: "origin" } }),
      count,
    );

    for (const host of hosts) pause(host, "s3");
    const runs = hosts.map((host) => follow(host));
    const [ofAsh, ofBirch, ofCedar] = await Promise.all(hosts.map(pausedIn));
    expect(hosts.map(takenBy)).toEqual([[ofAsh], [ofBirch], [ofCedar]]);
    const { convoys } = await birch.json("list");
    expect(convoys.flatMap(({ mol, run: held }) => (held ? [[mol, held.host]] : [])).sort()).toEqual(
      [
        [ofAsh, "ash"],
        [ofBirch, "birch"],
        [ofCedar, "cedar"],
      ].sort(),
    );

    await birch.kill();
    await cedar.cutOff();
    resume(cedar, "s3");
    for (const [mol, name] of [
      [ofBirch, "birch"],
      [ofCedar, "cedar"],
    ]) {
      const { stdout } = await ash.sh(`convoy status ${mol}`);
      expect(stdout).toMatch(new RegExp(`held by run-\\w+ on ${name} for \\d`));
      expect(stdout).toContain(`convoy takeover ${name}`);
    }
    const holders = async () => (await ash.json("list")).convoys.flatMap(({ run: held }) => held?.host ?? []);
    await expect.poll(holders, { interval: 2000, timeout: 600_000 }).toEqual(["ash"]);
    resume(ash, "s3");
    await ash.sh(`convoy wait ${ofBirch} ${ofCedar}`);

    pause(ash, "s5");
    await cedar.letIn();
    await expect.poll(() => closedBy(cedar).some(({ mol }) => mol !== ofCedar), { timeout: 600_000 }).toBe(true);
    resume(ash, "s5");
    await expect
      .poll(() => hosts.flatMap(closedBy).length, { timeout: 900_000 })
      .toBeGreaterThanOrEqual(count * keys.length);
    await ash.sh(`convoy wait ${mols.join(" ")}`);
    for (const host of [ash, cedar]) await host.sh("convoy stop");
    await Promise.all(runs.map(({ ended }) => ended));

    const closes = hosts.flatMap((host) => closedBy(host).map(({ step }) => `${step.id} ${host.name}`));
    const stored = [];
    for (const mol of mols) {
      stored.push(...(await cedar.json(`status ${mol}`)).steps.map(({ id, result }) => `${id} ${result}`));
      const git = `git -C ../origin.git`;
      const { stdout } = await hub.sh(
        `${git} show convoy/${mol}:steps.txt; ${git} rev-list --count main..convoy/${mol}`,
      );
      expect(stdout.trim().split("\n")).toEqual([...keys, "5"]);
    }
    expect(closes.sort()).toEqual(stored.sort());
    expect(stored).toHaveLength(count * keys.length);
    const late = await ash.json(`show ${ofCedar}.3`);
    expect(late.step.result).toBe("ash");
    const { steps, total } = await ash.json(`report ${ofCedar}`);
    expect(steps.reduce((sum, { attempts }) => sum + attempts, 0)).toBe(total.attempts);
    expect(late.history).toContainEqual(expect.objectContaining({ event: "refused", result: "cedar" }));
  });

  test("a convoy goes to a host that trusts it and has room, stays with its work, and outlasts a restart of the server", async () => {
    const { hosts, pour, killServer, startServer } = await clusterOf(["ash", "birch"]);
    const [ash, birch] = hosts;
    const [first, ...rest] = commands(["build", "agree", "ship"], `${PAUSABLE}\nhostname`);
    const [gated] = await pour(formulaOf([first, { id: "agree", type: "human", needs: ["build"] }, rest[1]]), 1, []);
    const other = follow(birch, "--every", "1");
    await other.prints(/is left to other hosts.*convoy trust/);
    expect((await ash.json("run --open")).molecules).toMatchObject([{ mol: gated, verdict: "gated" }]);
    await birch.sh(`convoy trust ${gated} --yes; convoy approve agree`);
    expect((await birch.json("run --open")).molecules).toMatchObject([
      { verdict: "waiting", detail: "Its work so far is on ash, and it has no remote." },
    ]);

    const waiting = ash.start(["convoy", "wait", gated, "--idle", "0", "--every", "1"]);
    await waiting.prints(/Waiting on/);
    await killServer();
    await Promise.all([waiting, other].map(({ prints }) => prints(/Trying again/)));
    const list = () => ash.start(["convoy", "list"]).ended;
    // Repeated failures open bd's circuit breaker, which has words of its own and takes a while to close.
    for (let tries = 0; tries < 6; tries++) expect((await list()).stderr).toContain("cannot reach the Dolt server");
    await startServer();
    await expect.poll(async () => (await list()).code).toBe(0);

    pause(birch, "only");
    await pour(formulaOf(commands(["only"], `${PAUSABLE}\nhostname`)), 2);
    const busy = await pausedIn(birch);
    const queued = (await ash.json("list")).convoys.find(({ mol }) => mol !== gated && mol !== busy).mol;
    const idle = await ash.start(["convoy", "wait", queued, "--idle", "0.1", "--timeout", "2"]).ended;
    expect(idle.code).toBe(4);
    expect(takenBy(birch)).toEqual([busy]);
    expect((await birch.start(["convoy", "takeover", "birch", "--json"]).ended).json.error.code).toBe("held");
    expect((await birch.start(["convoy", "takeover", "asj"]).ended).stderr).toContain('Did you mean "ash"?');

    expect((await birch.json("takeover ash")).warnings).toEqual([expect.stringContaining("on ash alone")]);
    resume(birch, "only");
    expect((await waiting.ended).code).toBe(0);
    expect((await ash.json(`status ${gated}`)).steps.map(({ result }) => result)).toEqual(["ash", "approved", "birch"]);
  });

  test("takeover frees a dead host's convoy without waiting for its lease", async () => {
    const { hosts, pour } = await clusterOf(["ash", "birch"], { CONVOY_LEASE: "1h" });
    const [ash, birch] = hosts;
    const [mol] = await pour(formulaOf(commands(["only"], `${PAUSABLE}\nhostname`)));
    pause(birch, "only");
    follow(birch);
    await pausedIn(birch);
    await birch.kill();
    const [command] = /convoy takeover .*/.exec((await ash.sh(`convoy status ${mol}`)).stdout);
    expect((await ash.sh(`${command} --json`)).json).toMatchObject({
      host: "birch",
      molecules: [{ mol, steps: ["only"] }],
    });
    expect((await ash.json("run --open")).molecules).toMatchObject([{ mol, verdict: "complete" }]);
  });

  test("a host refuses work that is elsewhere, passes over what it has no agent for, and cannot finish its namesake's step", async () => {
    const { hosts, pour } = await clusterOf(["ash", "birch"]);
    const [ash, birch] = hosts;
    const refused = async (host, ...args: string[]) =>
      (await host.start(["convoy", ...args, "--json"]).ended).json.error;
    const [write, ship] = commands(["write", "ship"], "hostname >> file");
    const steps = [write, { id: "agree", type: "human", needs: ["write"] }, { ...ship, needs: ["agree"] }];
    const [local] = await pour(formulaOf(steps, { convoy: { isolation: "worktree" } }), 1);
    await ash.sh(`convoy run ${local}; convoy approve agree`);
    expect((await refused(birch, "run", local)).hint).toContain(`convoy run ${local} on ash`);

    const [forAgents] = await pour(formulaOf(chain("a")), 1);
    const { molecules, warnings } = await ash.json("run --open");
    expect(molecules).toContainEqual(expect.objectContaining({ mol: local, verdict: "complete" }));
    expect(warnings).toContainEqual(expect.stringContaining(`${forAgents} cannot be run here`));

    await birch.sh("convoy claim a --as bob");
    await ash.sh("convoy takeover birch; convoy claim a --as bob");
    for (const late of [
      ["done", "a", "--result", "late"],
      ["unclaim", "a"],
    ])
      expect((await refused(birch, ...late, "--as", "bob")).code).toBe("not_holder");
    expect((await ash.json("done a --result mine --as bob")).state).toBe("complete");
  });
});
