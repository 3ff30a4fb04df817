// Runs in a worker, so that a large graph never freezes the page.
import {
  coordCenter,
  coordGreedy,
  coordSimplex,
  decrossDfs,
  decrossTwoLayer,
  graph,
  layeringLongestPath,
  layeringSimplex,
  type SugiNode,
  sugiyama,
} from "d3-dag";
import { dependencyOrder } from "../../core/model/graph.ts";
import { type Drawing, NODE } from "./drawing.ts";

type Point = Drawing["nodes"][number];

const MARGIN = 28;

function inFormulaOrder(layers: SugiNode<number>[][]): void {
  const placeOf = ({ data }: SugiNode<number>): number => (data.role === "node" ? data.node : data.link.target).data;
  for (const layer of layers) layer.sort((a, b) => placeOf(a) - placeOf(b));
}

/** Tidier layout methods take seconds on large graphs, so `size` (steps plus edges) picks the method. */
function layoutFor(size: number) {
  return sugiyama()
    .layering(size <= 100 ? layeringSimplex() : layeringLongestPath())
    .decross(size <= 500 ? decrossTwoLayer().inits([inFormulaOrder, decrossDfs()]) : decrossDfs())
    .coord(size <= 60 ? coordSimplex() : size <= 1000 ? coordGreedy() : coordCenter());
}

/** `after` has, for each step, the places of those that it waits for. */
function draw(after: number[][]): Drawing {
  const isAcross = isWide(after);
  const dag = graph<number, undefined>();
  const nodes = after.map((_, place) => dag.node(place));
  for (const [to, needs] of after.entries()) {
    for (const from of needs) if (nodes[from] && nodes[to] && from !== to) dag.link(nodes[from], nodes[to]);
  }
  const size = layoutFor(dag.nnodes() + dag.nlinks())
    .nodeSize(isAcross ? [NODE.height, NODE.width] : [NODE.width, NODE.height])
    .gap(isAcross ? [14, 72] : [20, 40])(dag);

  // d3-dag lays the graph out downwards, so x and y are swapped for a graph that runs across.
  const turned = (x: number, y: number): Point =>
    isAcross ? { x: y + MARGIN, y: x + MARGIN } : { x: x + MARGIN, y: y + MARGIN };
  const half = (isAcross ? NODE.width : NODE.height) / 2;
  const corner = turned(size.width, size.height);
  return {
    width: corner.x + MARGIN,
    height: corner.y + MARGIN,
    nodes: nodes
      .map((node) => turned(node.x, node.y))
      .map(({ x, y }) => ({ x: x - NODE.width / 2, y: y - NODE.height / 2 })),
    edges: [...dag.links()].map(({ source, target, points }) => {
      // An edge goes straight through each row of steps that it passes, and bends between them.
      const passes = points.flatMap(([x, y]) => [turned(x, y - half), turned(x, y + half)]);
      return { from: source.data, to: target.data, path: curveThrough(passes.slice(1, -1), isAcross) };
    }),
  };
}

/** Many steps side by side fit a screen better in a column. */
function isWide(after: number[][]): boolean {
  const { order } = dependencyOrder(after.keys(), (place) => after[place] ?? []);
  const depths: number[] = [];
  const widths: number[] = [];
  for (const place of order) {
    const depth = (after[place] ?? []).reduce((deepest, need) => Math.max(deepest, (depths[need] ?? 0) + 1), 0);
    depths[place] = depth;
    widths[depth] = (widths[depth] ?? 0) + 1;
  }
  return widths.some((width) => width > Math.max(4, widths.length));
}

function curveThrough(points: Point[], isAcross: boolean): string {
  const parts = points.map(({ x, y }, at) => {
    const last = points[at - 1];
    if (!last) return `M${x} ${y}`;
    const [midX, midY] = [(last.x + x) / 2, (last.y + y) / 2];
    return isAcross ? `C${midX} ${last.y} ${midX} ${y} ${x} ${y}` : `C${last.x} ${midY} ${x} ${midY} ${x} ${y}`;
  });
  return parts.join("");
}

addEventListener("message", ({ data: shape }: MessageEvent<string>) => {
  try {
    postMessage({ shape, drawing: draw(JSON.parse(shape)) });
  } catch {
    postMessage({ shape });
  }
});
