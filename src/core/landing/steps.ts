import { type Molecule, stepsInRole } from "../model/molecule.ts";
import { isFinished, isOfLanding } from "../model/step.ts";
import type { Write } from "../model/write.ts";
import { branchOf, FINAL_CHECKS_TOO } from "../policy/checks.ts";
import { addOwnStep } from "../transitions/add.ts";
import { close, ownSignature } from "../transitions/finish.ts";

// A landing is asked for on the convoy's root, in one write. Its steps follow from that.

const LAND = `The other steps are done, and their work is on the convoy's branch. This step lands it. Its worktree holds what would land, with the base merged in where that is due. Reporting it as done runs all the checks there, and then convoy does the rest: commit, merge and push nothing yourself.
If files have conflict markers, resolve them, and keep what both sides meant. If a check is red, mend the cause. If a pull request has sent the work back, mend what it found, and say what you did about each point, since your handoff is posted as the reply. Change nothing else, and never weaken a check or a test.`;

export function addLandingSteps(molecule: Molecule): Write[] {
  const { id, root, steps } = molecule;
  const { land: how } = root.frozen.settings ?? {};
  if (!how || root.marks.cancelled || steps.length === 0) return [];
  const [[land], [pullRequest]] = [stepsInRole(molecule, "land"), stepsInRole(molecule, "pull-request")];
  const { after = [] } = root.frozen.landing ?? {};
  const writes: Write[] = [];
  if (!land) {
    // A pour that was cut short would give it too few needs.
    if (molecule.missing.some((each) => each !== `${id}.land`)) return [];
    const outermost = steps.filter((step) => !step.parent && !isOfLanding(step));
    const needed = new Set(
      outermost.flatMap(({ bead }) => bead.edges.flatMap(({ to, type }) => (type === "blocks" ? to : []))),
    );
    const needs = [...outermost.flatMap((step) => (needed.has(step.id) ? [] : step.id)), ...after];
    const step = {
      key: "land",
      title: "Land the work",
      description: LAND,
      needs,
      settings: { checks: [FINAL_CHECKS_TOO], inputs: "none" as const },
    };
    writes.push(addOwnStep(molecule, "land", step, { role: "land" }));
  }
  for (const to of land ? after : [])
    if (!land?.needs.includes(to)) writes.push({ op: "link", id: `${id}.land`, edge: { to, type: "blocks" } });
  if (how === "pr" && !pullRequest) {
    const awaited = { type: "gh:pr", id: branchOf(molecule) ?? "", timeoutMs: 0 };
    const step = {
      key: "pull-request",
      title: "Have the pull request merged",
      description: "",
      needs: [`${id}.land`],
      await: awaited,
    };
    writes.push(addOwnStep(molecule, "pr", step, { role: "pull-request" }));
  }
  return writes;
}

/** Once no pull request is followed, its step and the gates of its remarks have nothing to wait for. */
export function skipNeedlessLanding(molecule: Molecule): Write[] {
  const [pullRequest] = stepsInRole(molecule, "pull-request");
  if (!pullRequest || molecule.root.marks.cancelled) return [];
  const [{ frozen, marks }, [land]] = [molecule.root, stepsInRole(molecule, "land")];
  const wasNeverOpened = land?.state === "skipped" || (land?.state === "done" && !marks.pullRequest);
  const isWanted = frozen.settings?.land === "pr" && !wasNeverOpened;
  if (isWanted && !isFinished(pullRequest)) return [];
  return [pullRequest, ...stepsInRole(molecule, "remark")]
    .filter((step) => !isFinished(step))
    .map(({ bead }) =>
      close(bead, "Skipped: no pull request is followed.", { how: "skipped", ...ownSignature(molecule) }),
    );
}
