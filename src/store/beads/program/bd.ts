import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type * as z from "zod/mini";
import { formatDuration } from "../../../core/text/duration.ts";
import { ConvoyError } from "../../../core/text/errors.ts";
import { advice, command, type Hint } from "../../../core/text/hint.ts";
import type { Lock } from "../../../system/lock/lock.ts";
import { findProgram, type ProgramResult, runProgram } from "../../../system/processes/program.ts";
import { OWN_CALL } from "../../port.ts";

const CONTENTION =
  /Error 12(?:13|05)|serializ|deadlock (?:found|detected)|try restarting|exclusive lock|database is locked|lock wait/i;
// After five failures in a minute, bd stops trying for a while, and no longer names the server.
const UNREACHABLE =
  /Dolt server unreachable( at \S+:\d+)(?:: dial| and auto-start failed: Dolt server is not running)|circuit breaker is open/;
const REIMPORT = /auto-importing .* into empty database/;

export const SAFE_TO_REPEAT = advice`See ${command("doctor")}. It is safe to repeat the command.`;

export class BdFailure extends ConvoyError {
  constructor(
    message: string,
    hint: Hint | string,
    /** Another writer was in the way, and the same call may well succeed. */
    readonly contended = false,
  ) {
    super("store_unavailable", message, hint);
  }
}

export interface CallOptions {
  /** The lock under which the call runs. It stays taken until a writing call has ended. */
  lock?: Lock;
  writes?: boolean;
  extraMs?: number;
  /** A deadline that may be shorter than the usual one. */
  mostMs?: number;
}

/** The bd program, aimed at one `.beads` folder. */
export class Bd {
  /** convoy's own files, beside the database so that all who share it share the lock. */
  readonly ownFolder: string;

  constructor(
    readonly folder: string,
    readonly env: NodeJS.ProcessEnv,
    private readonly timeoutMs: number,
  ) {
    this.ownFolder = join(folder, "convoy");
  }

  path(): string {
    const path = findProgram("bd", this.env);
    if (path) return path;
    throw new ConvoyError(
      "bd_missing",
      `This workspace keeps its convoys in beads (${this.folder}), and bd is not on PATH.`,
      'Install bd 0.62 or later, or put store = "local" in .convoy/config.toml.',
    );
  }

  /** Calls bd once, with no retry, and returns what it printed. */
  async call(args: string[], { lock, writes, extraMs = 0, mostMs = Infinity }: CallOptions = {}): Promise<string> {
    const timeoutMs = Math.min(this.timeoutMs + extraMs, mostMs);
    const result = await runProgram(this.path(), args, {
      cwd: dirname(this.folder),
      // bd gives a server 10 s for a statement, which those of a large write can exceed.
      env: { ...(extraMs > 0 && { BEADS_DOLT_POOL_READ_TIMEOUT: `${timeoutMs}ms` }), ...this.#environment() },
      timeoutMs,
      outlives: writes,
      onStart: (pid) => (writes ? lock?.childStarted(pid, Date.now() + timeoutMs) : undefined),
    });
    if (writes) lock?.childEnded();
    if (REIMPORT.test(result.stderr)) throw reimportError(this.folder);
    if (result.timedOut) {
      throw new BdFailure(
        `bd ${args[0]} did not answer within ${formatDuration(timeoutMs)}, and was ended.`,
        advice`Another bd may hold the database: see ${command("doctor")}. It is safe to repeat the command. CONVOY_BD_TIMEOUT allows more time.`,
      );
    }
    if (result.code !== 0) throw this.#failure(args, result);
    return result.stdout;
  }

  async json<T>(args: string[], schema: z.ZodMiniType<T>, options?: CallOptions): Promise<T> {
    const [verb = "", ...rest] = args;
    const output = await this.call([verb, "--json", ...rest], options);
    try {
      const value: unknown = JSON.parse(output);
      const wrapped = typeof value === "object" && value !== null && "schema_version" in value && "data" in value;
      return schema.parse(wrapped ? value.data : value);
    } catch {
      throw new BdFailure(
        `bd ${verb} printed something unexpected: ${JSON.stringify(output.slice(0, 200))}`,
        command("doctor"),
      );
    }
  }

  /** Repeats an attempt while other writers are in its way. */
  async withRetries<T>(attempt: () => Promise<T>): Promise<T> {
    const deadline = performance.now() + this.timeoutMs;
    for (let pauseMs = 25; ; pauseMs = Math.min(pauseMs * 2, 1000)) {
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof BdFailure && error.contended) || performance.now() + pauseMs > deadline) throw error;
        await sleep(pauseMs * (0.5 + Math.random()));
      }
    }
  }

  #environment(): NodeJS.ProcessEnv {
    return {
      ...this.env,
      BEADS_DIR: this.folder,
      BD_JSON_ENVELOPE: "0",
      BD_NON_INTERACTIVE: "1",
      BD_DISABLE_METRICS: "1",
      NO_COLOR: "1",
      [OWN_CALL]: "1",
      // In a fork, bd would list another database than the one that it imports into.
      BD_ROUTING_MODE: "explicit",
      BD_ROUTING_DEFAULT: ".",
      // A result is kept as it was given, however short.
      BD_VALIDATION_ON_CLOSE: "none",
      // These two would silently narrow a listing, or fail it.
      BD_DIRECTORY_LABELS: "{}",
      BEADS_MAX_ROWS: undefined,
    };
  }

  #failure(args: string[], { code, stdout, stderr }: ProgramResult): BdFailure {
    const lines = `${stderr.replace(/^Warning:.*(?:\n +.*)*/gm, "")}\n${stdout}`.split("\n").map((line) => line.trim());
    const said = lines
      .filter((line) => !/^(?:[{}[\]]|Warning:.*)?$/.test(line))
      .join(" ")
      .slice(0, 600);
    const [isUnreachable, where = ""] = UNREACHABLE.exec(said) ?? [];
    if (isUnreachable) {
      const advice = "Start it, or check the network. If it is one that bd runs for this project: bd dolt start";
      return new BdFailure(`bd cannot reach the Dolt server${where}.`, advice);
    }
    const hint = /no beads (?:database|project)|bd init/i.test(said)
      ? 'Run bd init, or put store = "local" in .convoy/config.toml.'
      : SAFE_TO_REPEAT;
    const ending = code === undefined ? "was killed" : `failed (exit ${code})`;
    return new BdFailure(`bd ${args[0]} ${ending}: ${said || "it gave no reason"}`, hint, CONTENTION.test(said));
  }
}

export function reimportError(folder: string): ConvoyError {
  const file = join(folder, "issues.jsonl");
  return new ConvoyError(
    "store_unsafe",
    `On a server, this bd imports ${file} again before each write, which undoes every change made since that export.`,
    `Run bd config set export.auto false, and move ${file} away. Or upgrade bd.`,
  );
}
