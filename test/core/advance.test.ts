import fc from "fast-check";
import { expect, test } from "vitest";
import { moleculeOf } from "../../src/core/model/advance.ts";
import { toSnapshot } from "../../src/core/model/bead.ts";
import { buildMolecule } from "../../src/core/model/build.ts";
import { beadsFor } from "../../src/core/model/plan.ts";
import { applyWrites } from "../../src/core/model/write.ts";
import { isoTime } from "../../src/core/text/duration.ts";

const KINDS = ["plain", "plain", "plain", "plain", "human", "timer", "child", "holds", "waits", "final", "files"];
const steps = fc.array(
  fc.record({ kind: fc.constantFrom(...KINDS), needs: fc.array(fc.nat(), { maxLength: 2 }), other: fc.nat() }),
  {
    minLength: 2,
    maxLength: 10,
  },
);
const moves = fc.array(
  fc.record({
    step: fc.nat(),
    status: fc.constantFrom("closed", "closed", "in_progress", "open", "blocked"),
    ms: fc.nat(700),
  }),
  { minLength: 5, maxLength: 25 },
);

function snapshotOf(shapes, isolation) {
  const planned = shapes.map(({ kind, needs, other }, index) => {
    const earlier = (number: number) => (index > 0 ? `s${number % index}` : undefined);
    return {
      ...{
        key: `s${index}`,
        title: "T",
        description: "",
        notes: "",
        type: "task",
        priority: 2,
        labels: [],
        metadata: {},
      },
      needs: [...new Set(needs.flatMap((number) => earlier(number) ?? []))],
      human: kind === "human" || kind === "holds",
      await: kind === "timer" ? { type: "timer", id: "", timeoutMs: 1000 } : undefined,
      parent: kind === "child" ? earlier(other) : undefined,
      holds: kind === "holds" ? earlier(other) : undefined,
      waitsFor: kind === "waits" && index > 0 ? { spawner: earlier(other), any: other % 2 === 0 } : undefined,
      final: kind === "final",
      settings: kind === "files" ? { files: ["src"] } : {},
    };
  });
  const plan = { formula: "f", title: "f", description: "", vars: {}, settings: { isolation }, steps: planned };
  const [root, ...beads] = beadsFor(plan, "cv-mol-x", isoTime(0));
  return toSnapshot(root, beads);
}

/** With every step that a step points to, which must be the present one too. */
const seen = (molecule) =>
  ["work", "gate", "held", "failed", "waiting", "blocked", "finished"].map((situation) =>
    molecule.index.all(situation).map(({ parent, children, holds, ...step }) => ({
      ...step,
      linked: [parent, holds, ...children].map(
        (other) => other && other === molecule.steps[other.position] && other.id,
      ),
    })),
  );

test("a molecule that follows each write is the one that would be built anew", () => {
  let followed = 0;
  fc.assert(
    fc.property(steps, moves, fc.constantFrom("none", "worktree"), (shapes, played, isolation) => {
      let [snapshot, now] = [snapshotOf(shapes, isolation), 0];
      let last = moleculeOf(snapshot, now);
      for (const { step, status, ms } of played) {
        now += ms;
        const { id } = snapshot.steps[step % shapes.length];
        snapshot = applyWrites(snapshot, [{ op: "update", id, status, assignee: "ann" }], isoTime(now));
        const before = seen(last);
        const molecule = moleculeOf(snapshot, now);
        expect(seen(molecule)).toEqual(seen(buildMolecule(snapshot, now)));
        expect(seen(last)).toEqual(before);
        followed += Number(molecule.index.graph === last.index.graph);
        last = molecule;
      }
    }),
    { seed: Number(process.env.CONVOY_TEST_SEED ?? 1), numRuns: 300 },
  );
  expect(followed).toBeGreaterThan(500);
});
