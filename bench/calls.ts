import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { atMost, NEEDS_TOOLS, notMeasured, row, sideBySide } from "./measure.ts";
import { chainOf, embedded, onServer, Workspace } from "./workspace.ts";

const ROUNDS = 41;
const NODE = "`node -e 0`";
const fileOf = ({ dir }: Workspace, shelf: string, mol: string) => join(dir, ".convoy", "state", shelf, `${mol}.jsonl`);

/** A chain whose first half has been claimed and done, which would take minutes through the CLI. */
function halfDone(length: number) {
  const workspace = new Workspace();
  const mol = workspace.pour(chainOf(length));
  workspace.convoy("claim", "s0");
  workspace.convoy("done", "s0", "--result", "The work is in src/work.ts, and its tests pass.");
  const rows = readFileSync(fileOf(workspace, "open", mol), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const worked = rows.slice(2, length / 2).flatMap((row) =>
    rows.slice(-2).map(({ status, assignee, closed_at, close_reason, metadata: { convoy_state } }) => {
      const changes = { status, assignee, closed_at, close_reason, metadata: { ...row.metadata, convoy_state } };
      return `${JSON.stringify({ ...row, ...changes })}\n`;
    }),
  );
  appendFileSync(fileOf(workspace, "open", mol), worked.join(""));
  workspace.convoy("done", `s${length / 2 - 1}`, "--result", "Half way.");
  return { workspace, key: (round: number) => `s${length / 2 + round}` };
}

export async function calls() {
  const { workspace, key } = halfDone(100);
  const configured = halfDone(100).workspace;
  writeFileSync(
    join(configured.dir, ".convoy", "config.toml"),
    'jobs = 2\n\n[[checks]]\nname = "test"\nrun = "npm test"\n',
  );
  const ms = await sideBySide(ROUNDS, {
    node: () => workspace.run("node", "-e", "0"),
    next: () => workspace.convoy("next"),
    configured: () => configured.convoy("next"),
    claim: (round) => workspace.convoy("claim", key(round)),
    done: (round) => workspace.convoy("done", key(round), "--result", "Done."),
  });
  atMost(1.75, "`next`, 100 steps, local", ms.next, NODE, ms.node);
  atMost(2, "the same with a config file", ms.configured, NODE, ms.node);
  atMost(2.5, "`claim`, 100 steps, local", ms.claim, NODE, ms.node);
  atMost(2.5, "`done`, 100 steps, local", ms.done, NODE, ms.node);

  const beads = embedded ?? onServer;
  if (!beads) return notMeasured("`next` on beads", NEEDS_TOOLS);
  const onBeads = await Workspace.onBeads(beads, { ownServer: true });
  onBeads.pour(chainOf(100));
  const cached = await sideBySide(ROUNDS, {
    node: () => onBeads.run("node", "-e", "0"),
    next: () => onBeads.convoy("next"),
  });
  atMost(2, `\`next\`, 100 steps, unchanged, ${beads.name}`, cached.next, NODE, cached.node);
  await onBeads.close();
}

export async function sizes() {
  const [small, large] = [halfDone(1000), halfDone(10_000)];
  const ms = await sideBySide(21, {
    nextSmall: () => small.workspace.convoy("next"),
    nextLarge: () => large.workspace.convoy("next"),
    doneSmall: (round) => small.workspace.convoy("done", small.key(round), "--result", "Done."),
    doneLarge: (round) => large.workspace.convoy("done", large.key(round), "--result", "Done."),
  });
  atMost(4, "`next`, 10,000 steps", ms.nextLarge, "at 1,000", ms.nextSmall);
  atMost(4, "`done`, 10,000 steps", ms.doneLarge, "at 1,000", ms.doneSmall);
  const peak = Math.max(
    large.workspace.peakOf("next"),
    large.workspace.peakOf("done", large.key(21), "--result", "Done."),
  );
  row("their memory", `${peak.toFixed(0)} MB`, "", "", "under 250 MB", peak < 250);

  const [alone, crowded] = [new Workspace(), new Workspace()];
  const finished = crowded.pour(chainOf(10));
  for (const { id } of chainOf(10)) crowded.convoy("done", id, "--result", "Done.");
  const text = readFileSync(fileOf(crowded, "finished", finished), "utf8");
  for (let number = 1; number < 1000; number++) {
    writeFileSync(fileOf(crowded, "finished", `cv-mol-${number}`), text.replaceAll(finished, `cv-mol-${number}`));
  }
  for (const workspace of [alone, crowded]) workspace.pour(chainOf(100));
  const beside = await sideBySide(ROUNDS, { alone: () => alone.convoy("next"), crowded: () => crowded.convoy("next") });
  atMost(1.1, "`next` beside 1,000 finished convoys", beside.crowded, "beside none", beside.alone);
}
