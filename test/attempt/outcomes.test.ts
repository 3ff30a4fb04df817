import { describe, expect, test } from "vitest";
import { isolated, repositoryRig } from "../support/repository.ts";
import { runToEnd } from "../support/steering.ts";

// Every way in which an attempt can end, given to `done`, `exec` and `run`. Each does the same work on the step b.

/** Someone else, in the user's own checkout. */
const OTHER = 'cd "$CONVOY_WORKSPACE" && CONVOY_WORKER= CONVOY_ACTOR=other "$CONVOY_WORKSPACE/../bin/convoy"';
const once = (script: string) => `if mkdir ~/once 2>/dev/null; then (${script}); fi`;
/** Another step's commit, which changes the same line. */
const RIVAL = `(cd "$CONVOY_WORKSPACE"; ref=$(git for-each-ref --format='%(refname)' refs/heads/convoy); export GIT_INDEX_FILE=~/index
  git read-tree $ref; git update-index --add --cacheinfo 100644,$(git rev-parse $ref | git hash-object -w --stdin),b
  git update-ref $ref $(git commit-tree -p $ref -m rival -m "Convoy-Step: $MOL.2" $(git write-tree)))`;
const WORK = "echo b > b";

interface Row {
  work?: string;
  check?: object;
  settings?: object;
  step?: object;
  /** What the reviewer reports. */
  review?: string;
  /** How often the holder tries in the loop. A run has two attempts. */
  tries?: number;
  /** The error code of the last try, or "ok", and then the state of b. */
  done: string;
  /** Absent for what no command can do. */
  exec?: string;
  /** The outcome of each attempt, and then the state of b. */
  run: string;
  /** The same with b as a command. */
  runCommand?: string;
}

const OUTCOMES: Record<string, Row> = {
  "the work passes": { done: "ok done", exec: "ok done", run: "done: done" },
  "setup fails": {
    settings: { setup: "false" },
    done: "command_failed ready",
    exec: "command_failed ready",
    run: "parked: ready",
  },
  "the work fails": { work: "false", done: "ok failed", exec: "command_failed failed", run: "failed failed: failed" },
  "the worker asks": { work: "convoy ask 'Which?'; exit 7", done: "ok blocked", run: "asked: blocked" },
  "the work strays from its files": {
    step: { files: ["docs"] },
    done: "check_failed in_progress",
    exec: "check_failed failed",
    run: "failed failed: failed",
  },
  "a check is red": {
    check: { run: "false" },
    done: "check_failed in_progress",
    exec: "check_failed failed",
    run: "failed failed: failed",
  },
  "a check is red, and then mended": {
    check: { run: "! mkdir ~/once" },
    tries: 2,
    done: "ok done",
    exec: "not_ready failed",
    run: "failed done: done",
  },
  "a check's asset is missing": {
    check: { independent: true, asset: "../nowhere" },
    done: "check_failed failed",
    exec: "check_failed failed",
    run: "failed: failed",
  },
  "the review blocks": { review: "BLOCK: no", done: "check_failed in_progress", run: "failed failed: failed" },
  "the review has no verdict": { review: "Hm.", done: "agent_unavailable in_progress", run: "parked: ready" },
  "the work conflicts": {
    work: `${WORK}; ${once(RIVAL)}`,
    done: "merge_conflict in_progress",
    exec: "merge_conflict failed",
    run: "stopped done: done",
    runCommand: "failed: failed",
  },
  "the work conflicts again": {
    work: `${WORK}; ${RIVAL}`,
    tries: 2,
    done: "merge_conflict failed",
    exec: "not_ready failed",
    run: "stopped failed: failed",
  },
  "the branch is checked out": {
    work: `${WORK}; cd "$CONVOY_WORKSPACE"; git switch -q $(git for-each-ref --format='%(refname:short)' refs/heads/convoy)`,
    done: "git_failed in_progress",
    exec: "git_failed ready",
    run: "parked: ready",
  },
  "a step is put before it": {
    work: `${WORK}; ${OTHER} add Gate --human --blocks b`,
    done: "not_ready in_progress",
    exec: "not_ready blocked",
    run: "stopped: blocked",
  },
  "its input is reopened, and the work passes": {
    work: `${WORK}; ${OTHER} reopen gate --reason again`,
    done: "outdated blocked",
    exec: "outdated blocked",
    run: "stopped: blocked",
  },
  "its input is reopened, and the work fails": {
    work: `${OTHER} reopen gate --reason again; false`,
    done: "ok blocked",
    exec: "outdated blocked",
    run: "stopped: blocked",
  },
  "the convoy is cancelled": {
    work: `${WORK}; ${OTHER} cancel "$MOL" --reason no`,
    done: "cancelled cancelled",
    exec: "cancelled cancelled",
    run: "stopped: cancelled",
  },
  "convoy is interrupted in a check": {
    check: { run: "touch junk; kill -TERM $PPID; sleep 600" },
    done: "interrupted in_progress",
    exec: "interrupted ready",
    run: "stopped: ready",
  },
};

async function prepared({ work = WORK, check, settings, step, review }: Row, isCommand = false) {
  const { rig, git } = await repositoryRig();
  const script = rig.write("../work.sh", work);
  const report = `if [ "$CONVOY_ROLE" = review ]; then convoy done --result '${review}'
    elif sh ${script}; then convoy done --result ok; else convoy fail --reason no; fi`;
  rig.configure(`agents.sh.command = ["sh", ${JSON.stringify(rig.write("../agent.sh", report))}]`);
  const b = { checks: ["test"], ...step, ...(review && { review: "fast" }), ...(isCommand && { run: `sh ${script}` }) };
  const mol = await rig.pour(
    [
      { id: "gate", type: "human" },
      { id: "b", needs: ["gate"], convoy: b },
    ],
    isolated({ checks: [{ name: "test", run: "true", ...check }], ...settings }),
  );
  Object.assign(rig.env, { MOL: mol });
  await rig.ok("approve", "gate");
  const codeOf = async (...args: string[]) => {
    const result = await rig.run(...args, "--json");
    return result.code === 0 ? "ok" : result.json.error.code;
  };
  const state = async () => {
    const { b: state } = await rig.states(mol);
    // Whatever else happens, work is on the branch exactly if its step is done.
    expect((await git(`log --format=%s --branches=convoy/ --`)).includes("b: Do b")).toBe(state === "done");
    expect((await rig.sh("find ~ -name junk")).stdout).toBe("");
    return state;
  };
  return { rig, script, codeOf, state };
}

describe.each(Object.entries(OUTCOMES))("when %s", (_name, row) => {
  const { tries = 1 } = row;

  test(`done: ${row.done}`, async () => {
    const { rig, script, codeOf, state } = await prepared(row);
    const { worktree, error } = (await rig.run("claim", "b")).json;
    let code = error?.code;
    for (let tried = 0; worktree && tried < tries; tried++) {
      const { code: exit } = await rig.sh(`sh ${script}`, { cwd: worktree, env: { CONVOY_WORKSPACE: rig.dir } });
      if (exit === 0) code = await codeOf("done", "b", "--result", "ok");
      else code = exit === 7 ? "ok" : await codeOf("fail", "b", "--reason", "no");
    }
    expect(`${code} ${await state()}`).toBe(row.done);
  });

  if (row.exec)
    test(`exec: ${row.exec}`, async () => {
      const { codeOf, state } = await prepared(row, true);
      let code: string;
      for (let tried = 0; tried < tries; tried++) code = await codeOf("exec", "b");
      expect(`${code} ${await state()}`).toBe(row.exec);
    });

  const runs = [
    ["run", row.run],
    ["run of a command", row.runCommand],
  ].filter(([, expected]) => expected);
  test.each(runs)("%s: %s", async (who, expected) => {
    const { rig, state } = await prepared(row, who !== "run");
    await runToEnd(rig, "--attempts", "2");
    const ended = (await rig.ok("logs")).entries.filter(({ event }) => event === "attempt_ended");
    expect(`${ended.map(({ outcome }) => outcome).join(" ")}: ${await state()}`).toBe(expected);
  });
});
