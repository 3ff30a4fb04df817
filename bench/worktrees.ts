import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { atMost, median, timed } from "./measure.ts";
import { Workspace } from "./workspace.ts";

const ROUNDS = 5;
/** Long enough for the last round's files to be deleted. */
const PAUSE_MS = 5000;

function writeFiles(folder: string, count: number, lines: number) {
  for (let index = 0; index < count; index++) {
    const inner = join(folder, `p${Math.floor(index / 100)}`);
    mkdirSync(inner, { recursive: true });
    writeFileSync(join(inner, `f${index}.js`), `export const x${index} = 1;\n`.repeat(lines));
  }
}

/** A repository of that many files, and a function that runs one checked step there, whose agent is this script. */
function repositoryOf(files: number, script: string) {
  const workspace = new Workspace();
  writeFiles(workspace.dir, files, 50);
  workspace.run("sh", "-c", "git add -A && git -c gc.auto=0 commit --quiet -m first && git gc --quiet");
  const config = join(workspace.env.HOME, ".config", "convoy");
  mkdirSync(config, { recursive: true });
  const command = ["sh", "-c", `cat >/dev/null; ${script}; convoy done --result made`];
  writeFileSync(join(config, "config.toml"), `agent = "own"\nagents.own.command = ${JSON.stringify(command)}`);
  const formula = join(workspace.top, "step.json");
  const convoy = { isolation: "worktree", checks: [{ name: "test", run: "true" }] };
  const steps = [{ id: "a", title: "A", convoy: { checks: ["test"] } }];
  writeFileSync(formula, JSON.stringify({ formula: "step", convoy, steps }));
  return { workspace, step: () => workspace.convoy("run", formula, "--strict", "--quiet") };
}

async function addingFiles(count: number) {
  const { workspace, step } = repositoryOf(1, "cp -r ~/new new");
  writeFiles(join(workspace.env.HOME, "new"), count, 1);
  const times = [];
  for (let round = 0; round < ROUNDS; round++) times.push(await timed(step));
  return median(times);
}

export async function worktrees() {
  atMost(12, "a step that adds 3,000 small files", await addingFiles(3000), "with 300", await addingFiles(300));
  const { workspace, step } = repositoryOf(30_000, "echo line > new");
  const [ours, bare] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    await sleep(PAUSE_MS);
    const path = join(workspace.top, `bare-${round}`);
    bare.push(await timed(() => workspace.run("git", "worktree", "add", "--quiet", path)));
    await sleep(PAUSE_MS);
    ours.push(await timed(step));
  }
  await sleep(PAUSE_MS);
  atMost(2, "`run` of a one-line step with a check, 30,000 files", median(ours), "`git worktree add`", median(bare));
}
