import { createHash } from "node:crypto";

/** Seeded choices. Each part of the soak has its own, so that timing does not change what another part draws. */
export function chanceFor(seed: number, part: string) {
  let draws = 0;
  const below = (limit: number) =>
    createHash("sha256").update(`${seed} ${part} ${draws++}`).digest().readUInt32BE() % limit;
  return { below, oneIn: (odds: number) => below(odds) === 0, pick: (list) => list[below(list.length || 1)] };
}
