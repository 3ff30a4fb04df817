import fc from "fast-check";
import { expect, test } from "vitest";
import { adopt, awaitsAdoption, restartCancelled } from "../../src/core/backlog/adopting.ts";
import { UNMERGED_LABEL } from "../../src/core/issues/issue.ts";
import { storedWrites } from "../../src/core/issues/storing.ts";
import { viewOf } from "../../src/core/issues/view.ts";
import { newBead } from "../../src/core/model/bead.ts";
import { isComplete } from "../../src/core/model/molecule.ts";
import { applyWrites } from "../../src/core/model/write.ts";
import { withPendingWrites } from "../../src/core/pending/pending-writes.ts";
import { runOn } from "../../src/core/policy/supervision.ts";
import { ConvoyError } from "../../src/core/text/errors.ts";
import { command } from "../../src/core/text/hint.ts";
import { cancel } from "../../src/core/transitions/cancel.ts";
import { claim } from "../../src/core/transitions/claim.ts";
import { conclude } from "../../src/core/transitions/conclude.ts";
import { retry } from "../../src/core/transitions/finish.ts";
import { leaveRoot, takeRoot } from "../../src/core/transitions/supervise.ts";

const ID = "t-one";
const RUN = {
  id: "run-aaaaaa",
  open: false,
  process: { host: "h", machine: "m", boot: "b", namespace: "n", pid: 1, start: "1" },
};
const WORKER = { holder: `fake@${RUN.id}`, via: "run" };
const USER = { holder: "user", via: "cli" };

/** One issue, alone or in an epic, in a bd that is a value, with the moves of a run, its worker and a person. */
function world(isInEpic: boolean) {
  let now = Date.parse("2026-01-01T00:00:00Z");
  const at = () => new Date(now).toISOString();
  const issue = newBead(ID, "Basket", at(), {
    assignee: "sam",
    edges: isInEpic ? [{ to: "t-epic", type: "parent-child" }] : [],
  });
  let stored = isInEpic
    ? { root: newBead("t-epic", "Shop", at(), { type: "epic" }), steps: [issue], outside: [] }
    : { root: issue, steps: [], outside: [] };
  const truth = { owner: "sam", byHand: undefined, commits: [], merged: new Set() };
  const git = {
    checkout: () => ({ host: "h", path: "/", branch: "main" }),
    commitOf: (ref) => ref,
    contains: () => true,
    lacking: (landed, refs) =>
      refs.some((ref) => ref.includes("convoy/"))
        ? []
        : landed.flatMap(({ step, commit }) => (truth.merged.has(commit) ? [] : step)),
  };
  const current = () => withPendingWrites(viewOf(stored), { now, git, isDead: () => false, isAlive: () => true });
  const commit = (writes) => {
    for (const write of writes) stored = applyWrites(stored, storedWrites(viewOf(stored), write, at()), at());
  };
  const settle = () => {
    for (let round = 0; current().pending.length > 0; round++) {
      if (round === 5) throw new Error(`These writes never end: ${JSON.stringify(current().pending)}`);
      commit(current().pending);
    }
  };
  const inBd = () => (isInEpic ? stored.steps[0] : stored.root);
  const step = () => current().steps.find(({ key }) => key === ID);
  const edit = (fields) => {
    const bead = { ...inBd(), ...fields };
    stored = isInEpic ? { ...stored, steps: [bead] } : { ...stored, root: bead };
  };
  const setStatus = (status: string) => {
    truth.byHand = status === "open" ? undefined : status;
    edit({ status, closeReason: status === "closed" ? "By hand" : "" });
  };
  const act = (decide) => {
    settle();
    try {
      commit(decide(current()));
    } catch (error) {
      if (!(error instanceof ConvoyError)) throw error;
    }
  };
  const end = (ending, verification?) =>
    act((molecule) => {
      const policy = { repair: "run", mostAttempts: 1, retryDelayMs: 0 };
      const token = step().claim?.token;
      if (token && verification) truth.commits.push(verification.landed.commit);
      return token ? conclude(molecule, step(), WORKER, { ending, verification, token }, policy).writes : [];
    });
  const moves = {
    start() {
      act(restartCancelled);
      act((molecule) =>
        awaitsAdoption(molecule)
          ? adopt(molecule, { config: {}, isolation: "worktree", checkout: git.checkout() }).writes
          : [],
      );
      act((molecule) => takeRoot(molecule, RUN));
      act((molecule) => (runOn(molecule.root) ? claim(molecule, step(), WORKER, String(now).slice(0, 10)) : []));
    },
    finish: () =>
      end(
        { is: "done", result: "Made" },
        { is: "passed", checks: [], landed: { commit: `c${now}`, files: 1, insertions: 1, deletions: 0, paths: [] } },
      ),
    fail: () => end({ is: "failed", reason: "No" }),
    leave() {
      end({ is: "stopped", reason: "Stopped" });
      act((molecule) => leaveRoot(molecule, RUN.id, { verdict: "stopped", detail: "", hint: command("run") }));
    },
    retry: () => act((molecule) => retry(molecule, step(), USER)),
    cancel: () => act((molecule) => cancel(molecule, USER, "Later")),
    merge: () => truth.commits.map((each) => truth.merged.add(each)),
    close: () => setStatus("closed"),
    defer: () => inBd().status !== "closed" && setStatus("deferred"),
    open: () => setStatus("open"),
    reword: () => edit({ description: String(now) }),
    assign() {
      truth.owner = `kim${now}`;
      edit({ assignee: truth.owner });
    },
  };
  const move = (name: string) => {
    now += 1000;
    moves[name]();
    settle();
  };
  return { move, inBd, step, current, truth };
}

const MOVES =
  "start start start finish finish fail leave leave retry cancel merge merge close defer open reword assign".split(" ");

test("whatever a run and a person do to an issue, bd tells the truth about it", () => {
  const reached = new Set();
  const property = fc.property(
    fc.boolean(),
    fc.array(fc.constantFrom(...MOVES), { maxLength: 14, size: "max" }),
    (isInEpic, names) => {
      const { move, inBd, step, current, truth } = world(isInEpic);
      for (const name of names) {
        move(name);
        const [{ status, assignee, labels }, { state, claim, bead }] = [inBd(), step()];
        const isMerged = truth.merged.has(bead.marks.landed?.commit);
        const isAtWork = claim !== undefined || (!isInEpic && runOn(current().root) !== undefined);
        const isUnmerged = state === "done" && !isMerged && !current().root.marks.cancelled;
        reached.add(`${status} ${labels}`);
        if (truth.byHand) expect(status).toBe(truth.byHand);
        else if (status === "closed") expect(isMerged).toBe(true);
        else if (isComplete(current())) expect(isMerged).toBe(false);
        if (truth.byHand) expect(claim).toBeUndefined();
        if (!isAtWork) expect(assignee).toBe(truth.owner);
        if (status === "in_progress")
          expect(isAtWork || assignee.startsWith("kim") || bead.marks.landed !== undefined).toBe(true);
        if (!truth.byHand) expect(labels).toEqual(isUnmerged ? [UNMERGED_LABEL] : []);
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 600 });
  expect([...reached]).toEqual(expect.arrayContaining(["closed ", "blocked ", `in_progress ${UNMERGED_LABEL}`]));
});
