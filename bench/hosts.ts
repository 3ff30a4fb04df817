import { startCluster } from "../test/support/cluster.ts";
import { canMakeHosts } from "../test/support/network.ts";
import { cpuMsIn, NEEDS_TOOLS, notMeasured, row, time, timed } from "./measure.ts";
import { chainOf, onServer, SYSTEM_PATH, scratch } from "./workspace.ts";

const [CONVOYS, STEPS, POLLS] = [12, 5, 50];
/** What a run asks at each poll. */
const POLL = "bd list --json --exclude-type=task,bug,feature,chore,decision,gate --include-gates --limit 0";

export async function hosts() {
  if (!onServer || !canMakeHosts()) return notMeasured("several hosts", `${NEEDS_TOOLS}, ip, and the right to unshare`);
  const cluster = await startCluster(scratch, ["ash", "birch", "cedar"], onServer, SYSTEM_PATH);
  const serverMsFor = async (work: () => Promise<unknown>) => {
    const used = async () => cpuMsIn((await cluster.hub.sh('cat "/proc/$(cat ../server.pid)/stat"')).stdout).own;
    const before = await used();
    await work();
    return (await used()) - before;
  };
  const formula = { formula: "bench", steps: chainOf(STEPS).map((step) => ({ ...step, convoy: { run: "sleep 1" } })) };

  let alone = 0;
  for (const count of [1, 2, 3]) {
    const some = cluster.hosts.slice(0, count);
    await cluster.pour(formula, CONVOYS, some.slice(1));
    if (count === 1) {
      const pollsMs = await serverMsFor(() => some[0].sh(`for i in $(seq ${POLLS}); do ${POLL}; done`));
      row(
        `one poll of ${CONVOYS} open convoys, ${onServer.name}`,
        `${time(pollsMs / POLLS)} of the server's CPU`,
        "",
        "",
        "",
      );
    }
    let ms = 0;
    const serverMs = await serverMsFor(async () => {
      ms = await timed(() => Promise.all(some.map((host) => host.sh("convoy run --open --jobs 1 --quiet"))));
    });
    if ((await some[0].json("list")).convoys.length > 0) throw new Error("convoys were left open");
    alone ||= ms;
    const steps = CONVOYS * STEPS;
    const ours = `${((steps / ms) * 60_000).toFixed(0)} steps a minute, each with ${time(serverMs / steps)} of the server's CPU`;
    row(
      `${count} host${count > 1 ? "s" : ""}, ${steps} steps of 1 s, \`--jobs 1\``,
      ours,
      "",
      `${(alone / ms).toFixed(2)} times 1 host`,
      "",
    );
  }
  await cluster.close();
}
