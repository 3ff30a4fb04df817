import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod/mini";
import { inverted, reachable } from "../../core/model/graph.ts";
import { processSchema } from "../../core/model/records.ts";
import { randomDigits } from "../random.ts";
import { here, signalProcess } from "./liveness.ts";
import { allProcesses, type ProcessEntry, procFile } from "./process-table.ts";

/** What another process needs to find a process tree again. */
export const processTreeSchema = z.object({ leader: processSchema(), mark: z.string().check(z.regex(/^\d{15}$/)) });
export type ProcessTreeRef = z.infer<typeof processTreeSchema>;

export const newMark = (): string => randomDigits(15);

export const markVariable = (mark: string): string => `CONVOY_FAMILY_${mark}`;

const GIVE_UP_MS = 5000;

/**
 * A process and all that it started. Agents put their tools in new sessions, and a daemon loses its parent, so
 * members are also known by a mark that they inherit twice over: in the environment, and as the limit on file
 * locks, which Linux no longer enforces and `env -i` does not clear.
 */
export class ProcessTree {
  /** Start times by pid, of the members that have been seen. */
  readonly #seen = new Map<number, string>();

  /** `forks` is the machine's count from before the leader was started. */
  constructor(
    readonly ref: ProcessTreeRef,
    private readonly forks = Number.NaN,
  ) {
    this.#seen.set(ref.leader.pid, ref.leader.start);
  }

  /** The members that are alive now. Each is remembered, so that it is still found if it loses its mark and parent. */
  members(): ProcessEntry[] {
    const { leader } = this.ref;
    const { boot, namespace } = here();
    if (leader.boot !== boot || leader.namespace !== namespace || namespace === "") return [];
    const all = allProcesses({ pid: leader.pid, forks: this.forks }).filter(({ isZombie }) => !isZombie);
    const known = all.filter((entry) => this.#seen.get(entry.pid) === entry.start || this.#isMarked(entry));
    const childrenOf = inverted(all, ({ parent }) => [parent]);
    const members = [...reachable(known, ({ pid }) => childrenOf(pid))].filter(({ pid }) => pid !== process.pid);
    this.#seen.clear();
    for (const { pid, start } of members) this.#seen.set(pid, start);
    return members;
  }

  /** Sends SIGTERM to every member, and SIGKILL after `graceMs`. */
  async end(graceMs: number): Promise<void> {
    const killAt = performance.now() + graceMs;
    const asked = new Set<number>();
    for (let pauseMs = 1; performance.now() < killAt + GIVE_UP_MS; pauseMs = Math.min(pauseMs * 2, 50)) {
      const members = this.members();
      if (members.length === 0) return;
      for (const { pid } of members) {
        if (performance.now() >= killAt) signalProcess(pid, "SIGKILL");
        else if (!asked.has(pid)) signalProcess(pid, "SIGTERM");
        asked.add(pid);
      }
      await sleep(pauseMs);
    }
  }

  /** Kills every member at once, for a caller that is exiting and cannot wait. */
  kill(): void {
    for (let round = 0; round < 3; round++) for (const { pid } of this.members()) signalProcess(pid, "SIGKILL");
  }

  #isMarked({ pid, start, args }: ProcessEntry): boolean {
    const { leader, mark } = this.ref;
    const variable = `${markVariable(mark)}=`;
    if (process.platform !== "linux") return args().some((word) => word.startsWith(variable));
    if (Number(start) < Number(leader.start)) return false;
    return procFile(`${pid}/limits`).includes(` ${mark} `) || procFile(`${pid}/environ`).includes(variable);
  }
}
