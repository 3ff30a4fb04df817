// Times the formula compiler at 1,000 and 10,000 steps, for formulas of several shapes.
import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { stringify } from "smol-toml";

const ROUNDS = 15;

const { outputFiles } = await build({
  entryPoints: [fileURLToPath(new URL("../src/formula/compile.ts", import.meta.url))],
  ...{ bundle: true, write: false, platform: "node", format: "esm", mainFields: ["module", "main"] },
});
const { compile } = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);

const step = (index, more) => ({
  id: `s${index}`,
  title: `Step ${index} of {{name}}`,
  description: "Do the work.",
  ...more,
});
const steps = (length, more) => Array.from({ length }, (_, index) => step(index, more(index)));
const after = (index) => ({ needs: index > 0 ? [`s${index - 1}`] : [] });

const SHAPES = {
  "a chain": (size) => ({ steps: steps(size, after) }),
  "a fan-in": (size) => ({
    steps: [...steps(size - 1, () => ({})), step(size, { needs: steps(size - 1, after).map(({ id }) => id) })],
  }),
  "a loop": (size) => ({ steps: [{ id: "l", loop: { count: size / 2, body: steps(2, after) } }] }),
  "a mapped template": (size) => ({
    steps: steps(size / 2, after),
    compose: { map: [{ select: "s*", with: "twice" }] },
  }),
};
const twice = {
  template: [
    { id: "{target}.a", title: "{target.title}" },
    { id: "{target}.b", title: "B", needs: ["{target}.a"] },
  ],
};
const loader = { formula: () => ({ file: "twice", text: stringify(twice) }) };

function medianMs(formula, size) {
  const source = { file: "bench", text: stringify({ formula: "bench", vars: { name: "it" }, ...formula }) };
  const times = Array.from({ length: ROUNDS }, () => {
    const start = performance.now();
    const { plan } = compile(source, loader, { purpose: "pour" });
    if (plan?.steps.length !== size) throw new Error(`expected ${size} steps`);
    return performance.now() - start;
  });
  return times.sort((a, b) => a - b)[Math.floor(ROUNDS / 2)];
}

console.log(`Node ${process.versions.node}, ${availableParallelism()} cores, median of ${ROUNDS} warm runs\n`);
console.log("| formula | 1,000 steps | 10,000 steps | ratio |\n|---|---|---|---|");
for (const [name, shape] of Object.entries(SHAPES)) {
  // The large one first, so that both are measured warm.
  const [large, small] = [10_000, 1000].map((size) => medianMs(shape(size), size));
  console.log(`| ${name} | ${small.toFixed(1)} ms | ${large.toFixed(0)} ms | ${(large / small).toFixed(1)} |`);
}
