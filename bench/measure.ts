export const median = (values: number[]) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

export async function timed(work: () => unknown) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The median of each, in ms. They take turns, so that a busy moment of the machine's falls on all alike. */
export async function sideBySide<Name extends string>(rounds: number, sides: Record<Name, (round: number) => unknown>) {
  const times = Object.fromEntries(Object.keys(sides).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const name in sides) times[name].push(await timed(() => sides[name](round)));
  }
  return Object.fromEntries(Object.entries(times).map(([name, each]) => [name, median(each)])) as Record<Name, number>;
}

export const time = (ms: number) =>
  ms < 1000 ? `${ms.toFixed(0)} ms` : `${(ms / 1000).toFixed(ms < 10_000 ? 2 : 1)} s`;

export function row(work: string, ours: string, beside: string, ratio: string, goal: string, isMet?: boolean) {
  console.log(`| ${[work, ours, beside, ratio, `${goal}${isMet === false ? ": **missed**" : ""}`].join(" | ")} |`);
}

export function atMost(limit: number, work: string, ms: number, other: string, otherMs: number) {
  row(
    work,
    time(ms),
    `${time(otherMs)}, ${other}`,
    `${(ms / otherMs).toFixed(2)} times`,
    `at most ${limit}`,
    ms / otherMs <= limit,
  );
}

/** With no factor it is only reported. */
export function faster(factor: number | undefined, work: string, ms: number, other: string, otherMs: number) {
  const goal = factor === undefined ? "" : factor === 1 ? "faster" : `${factor} times faster`;
  row(
    work,
    time(ms),
    `${time(otherMs)}, ${other}`,
    `${(otherMs / ms).toFixed(2)} times faster`,
    goal,
    !factor || otherMs / ms >= factor,
  );
}

export const notMeasured = (work: string, need: string) => row(work, `not measured: it needs ${need}`, "", "", "");
export const NEEDS_EMBEDDED = "an embedded bd in `CONVOY_TEST_BD`";
export const NEEDS_TOOLS = "scripts/install-test-tools.sh";

/** From /proc/PID/stat: its own CPU time, and that of the children that it has collected. */
export function cpuMsIn(stat: string) {
  const [user, system, childUser, childSystem] = stat
    .split(") ")[1]
    .split(" ")
    .slice(11, 15)
    .map((ticks) => Number(ticks) * 10);
  return { own: user + system, children: childUser + childSystem };
}
