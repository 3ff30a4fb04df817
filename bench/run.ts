import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { atMost, median, row, sideBySide, timed } from "./measure.ts";
import { stepsOf, Workspace } from "./workspace.ts";

const ROUNDS = 3;

/** Each step needs up to three of the thirty before it, so that the graph is wide in some places and narrow in others. */
export function unevenGraph(length: number, run: string) {
  let state = 1;
  const below = (bound: number) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % bound;
  };
  return stepsOf(length, (index) => ({
    needs: [
      ...new Set(Array.from({ length: index > 0 ? below(4) : 0 }, () => `s${index - 1 - below(Math.min(index, 30))}`)),
    ],
    convoy: { run },
  }));
}

export async function make() {
  const workspace = new Workspace();
  const steps = unevenGraph(200, "sleep 0.1");
  const ids = steps.map(({ id }) => id).join(" ");
  const rules = steps.map(({ id, needs, convoy }) => `${id}: ${needs.join(" ")}\n\t@${convoy.run}\n`);
  writeFileSync(join(workspace.dir, "Makefile"), `.PHONY: all ${ids}\nall: ${ids}\n${rules.join("")}`);
  const mols = Array.from({ length: ROUNDS }, () => workspace.pour(steps));
  const ms = await sideBySide(ROUNDS, {
    ours: (round) => workspace.convoy("run", mols[round], "--jobs", "4", "--strict", "--quiet"),
    make: () => workspace.run("make", "-j4"),
  });
  atMost(1.15, "`run --jobs 4`, 200 steps of 0.1 s", ms.ours, "`make -j4`", ms.make);
}

async function runOf(length: number) {
  const workspace = new Workspace();
  workspace.pour(unevenGraph(length, "true"));
  let peak = 0;
  const ms = await timed(() => {
    peak = workspace.peakOf("run", "--strict", "--quiet");
  });
  return { ms, peak };
}

export async function run() {
  const [first, large, ...later] = [await runOf(1000), await runOf(10_000), await runOf(1000), await runOf(1000)];
  atMost(
    11,
    "`run`, 10,000 steps that do nothing",
    large.ms,
    "at 1,000",
    median([first, ...later].map(({ ms }) => ms)),
  );
  row(
    "its memory",
    `${large.peak.toFixed(0)} MB`,
    `${first.peak.toFixed(0)} MB, at 1,000`,
    "",
    "under 250 MB",
    large.peak < 250,
  );
}
