import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { atMost, NEEDS_EMBEDDED, notMeasured, row, sideBySide, timed } from "./measure.ts";
import { embedded, onServer, Workspace } from "./workspace.ts";

const IDLE_MS = 10_000;

/** A repository with these many issues, and an agent that adds one file. */
async function backlogOf(beads, open: number, closed = 0) {
  const workspace = await Workspace.onBeads(beads);
  workspace.run("git", "commit", "--quiet", "--allow-empty", "-m", "first");
  const config = join(workspace.env.HOME, ".config", "convoy");
  mkdirSync(config, { recursive: true });
  const command = ["sh", "-c", "cat >/dev/null; touch $CONVOY_STEP_KEY; convoy done --result made"];
  const checks = 'checks = [{ name = "test", run = "true" }]';
  writeFileSync(join(config, "config.toml"), `${checks}\nagents.own.command = ${JSON.stringify(command)}`);
  const at = "2026-01-01T00:00:00Z";
  const rows = Array.from({ length: open + closed }, (_, index) => ({
    ...{ id: `app-i${index}`, title: `Issue ${index}`, description: "Do it. ".repeat(50), issue_type: "task" },
    ...{ priority: index % 5, created_at: at, updated_at: at },
    ...(index < open ? { status: "open" } : { status: "closed", closed_at: at }),
  }));
  const file = join(workspace.top, "issues.jsonl");
  writeFileSync(file, rows.map((each) => `${JSON.stringify(each)}\n`).join(""));
  if (rows.length > 0) workspace.run("bd", "import", file);
  return workspace;
}

export async function picking() {
  for (const beads of [onServer, embedded].filter(Boolean)) {
    const workspace = await backlogOf(beads, 500, 5000);
    const { ours, bare } = await sideBySide(5, {
      // Without its cache, as after any write.
      ours: () => workspace.run("rm", "-f", ".beads/convoy/reads.json") + workspace.convoy("next", "--ready"),
      bare: () => workspace.run("bd", "ready", "--json", "--limit", "0"),
    });
    atMost(
      3,
      `\`next --ready\` beside 5,000 closed and 500 open issues, ${beads.name}`,
      ours,
      "`bd ready --limit 0`",
      bare,
    );
    await workspace.close();
  }
}

export async function draining() {
  const drain = async (issues: number) => {
    const workspace = await backlogOf(onServer, issues);
    return timed(() => workspace.convoy("run", "--ready", "--strict", "--quiet")).finally(workspace.close);
  };
  atMost(12, `\`run --ready\`, 100 issues, ${onServer.name}`, await drain(100), "with 10", await drain(10));
}

export async function following() {
  if (!embedded) return notMeasured("`run --ready --follow`, idle", NEEDS_EMBEDDED);
  const workspace = await backlogOf(embedded, 0);
  const calls = join(workspace.top, "calls");
  workspace.run("rm", join(workspace.top, "bd"));
  writeFileSync(join(workspace.top, "bd"), `#!/bin/sh\necho >> ${calls}\nexec ${embedded.bd} "$@"\n`, { mode: 0o755 });
  const run = workspace.start("run", "--ready", "--follow");
  await sleep(2 * IDLE_MS);
  writeFileSync(calls, "");
  await sleep(IDLE_MS);
  const started = Number.parseInt(workspace.run("wc", "-l", calls), 10);
  const isAlive = run.child.exitCode === null;
  run.kill();
  row(
    `\`run --ready --follow\`, idle, ${embedded.name}`,
    `${started} calls of bd`,
    "",
    "",
    "none",
    isAlive && started === 0,
  );
}
