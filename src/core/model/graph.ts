// These functions avoid recursion, because a chain of 10,000 steps would overflow the stack.

/** The starting nodes and all that can be reached from them. */
export function reachable<T>(from: Iterable<T>, next: (node: T) => Iterable<T>): Set<T> {
  const seen = new Set(from);
  for (const node of seen) for (const other of next(node)) seen.add(other);
  return seen;
}

export interface Ordering<T> {
  /** Each node after those it depends on, and otherwise as given. */
  order: T[];
  /** Each cycle is a path that ends where it began. No two cycles share a node. */
  cycles: T[][];
}

export function dependencyOrder<T>(nodes: Iterable<T>, dependsOn: (node: T) => Iterable<T>): Ordering<T> {
  const done = new Set<T>();
  const cycles: T[][] = [];
  const path: { node: T; rest: Iterator<T> }[] = [];
  const depths = new Map<T, number>();
  let reportedDepth = -1;
  const enter = (node: T): void => {
    depths.set(node, path.length);
    path.push({ node, rest: dependsOn(node)[Symbol.iterator]() });
  };
  for (const start of nodes) {
    if (!done.has(start)) enter(start);
    for (let top = path.at(-1); top; top = path.at(-1)) {
      const step = top.rest.next();
      if (step.done) {
        path.pop();
        depths.delete(top.node);
        done.add(top.node);
        reportedDepth = Math.min(reportedDepth, path.length - 1);
        continue;
      }
      const depth = depths.get(step.value);
      if (depth === undefined) {
        if (!done.has(step.value)) enter(step.value);
      } else if (depth > reportedDepth) {
        cycles.push([...path.slice(depth).map(({ node }) => node), step.value]);
        reportedDepth = path.length - 1;
      }
    }
  }
  return { order: [...done], cycles };
}

/** For each target, the nodes that name it. */
export function inverted<T, K>(nodes: Iterable<T>, next: (node: T) => Iterable<K>): (target: K) => readonly T[] {
  const sources = new Map<K, T[]>();
  for (const node of nodes) {
    for (const target of next(node)) {
      const known = sources.get(target);
      if (known) known.push(node);
      else sources.set(target, [node]);
    }
  }
  return (target) => sources.get(target) ?? [];
}
