import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { cpuMsIn, median, NEEDS_TOOLS, notMeasured, row, time, timed } from "./measure.ts";
import { chainOf, embedded, onServer, Workspace } from "./workspace.ts";

const ROUNDS = 7;
const GOAL_MS = 150;
const IDLE_MS = 20_000;

async function asleepOn(workspace: Workspace, mol: string) {
  const waiter = workspace.start("wait", mol, "--until", "ready");
  await waiter.prints(/Waiting on/);
  return waiter;
}

async function measure(workspace: Workspace, name: string, isLocal: boolean) {
  const mol = workspace.pour(chainOf(100));
  const [delays, reads] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    workspace.convoy("claim", `s${round}`, "--mol", mol);
    reads.push(await timed(() => workspace.convoy("next", mol)));
    const woken = (await asleepOn(workspace, mol)).ended.then(({ code }) => (code === 0 ? Date.now() : Number.NaN));
    await workspace.start("done", `s${round}`, "--mol", mol, "--result", "Done.").ended;
    // Reads change the times of Dolt's files too, so there the writer's exit marks the end of the write.
    const written = isLocal
      ? statSync(join(workspace.dir, ".convoy", "state", "open", `${mol}.jsonl`)).mtimeMs
      : Date.now();
    delays.push((await woken) - written);
  }
  const [delay, read] = [median(delays), isLocal ? 0 : median(reads)];
  const [beside, goal] = isLocal ? ["", "150 ms"] : [`${time(read)}, one read`, "150 ms and one read"];
  row(`\`wait\`, from the write to its exit, ${name}`, time(delay), beside, "", goal, delay <= GOAL_MS + read);

  workspace.convoy("next", mol, "--claim");
  const waiter = await asleepOn(workspace, mol);
  const cpu = () => cpuMsIn(readFileSync(`/proc/${waiter.pid}/stat`, "utf8"));
  const before = cpu();
  await setTimeout(IDLE_MS);
  const [share, startedBd] = [((cpu().own - before.own) / IDLE_MS) * 100, cpu().children > before.children];
  waiter.kill();
  const idle = `${share.toFixed(2)}% of a core, ${startedBd ? "and starts bd" : "no bd"}`;
  row(`\`wait\`, idle, ${name}`, idle, "", "", "under 1%, no bd", share < 1 && !startedBd);
  await workspace.close();
}

export async function wait() {
  await measure(new Workspace(), "local", true);
  const beads = embedded ?? onServer;
  if (beads) await measure(await Workspace.onBeads(beads, { ownServer: true }), beads.name, false);
  else notMeasured("`wait` on beads", NEEDS_TOOLS);
}
