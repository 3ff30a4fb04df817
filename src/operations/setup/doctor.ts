import { accessSync, constants, existsSync } from "node:fs";
import { whyBlocked } from "../../core/answers/conditions.ts";
import type { CurrentMolecule } from "../../core/model/molecule.ts";
import { nameOf } from "../../core/model/step.ts";
import { leftByRun } from "../../core/policy/supervision.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import { formatDuration } from "../../core/text/duration.ts";
import { advice, command, type Hint } from "../../core/text/hint.ts";
import { count } from "../../core/text/wording.ts";
import { requireTrustedConfig, unpinned } from "../../project/trust.ts";
import { abilitiesOf } from "../../store/beads/program/abilities.ts";
import { hazardsOf } from "../../store/beads/program/hazards.ts";
import { BeadsStore } from "../../store/beads/store.ts";
import { expected } from "../../system/files.ts";
import { statusOf, ticketsIn } from "../../system/lock/lock-queue.ts";
import { lifeOf } from "../../system/processes/liveness.ts";
import { findProgram, runProgram } from "../../system/processes/program.ts";
import { type Context, openContext, type Surroundings, strandedNote } from "../../transactions/context.ts";
import { survey } from "../../transactions/look.ts";
import { configuredAgents, tryAgent } from "./try-agents.ts";

type Check = "node" | "git" | "config" | "bd" | "store" | "lock" | "claims" | "agent";
export type Finding = { check: Check; message: string } & (
  | { status: "ok" }
  | { status: "warn" | "fail"; fix: Hint | string }
);

const OLDEST_NODE = 20;
const LONG_CLAIM_MS = 3_600_000;
/** A short lock timeout, so that a stuck lock is reported and does not block the other checks. */
const LOCK_TIMEOUT = "5s";

const ok = (check: Check, message: string): Finding => ({ check, status: "ok", message });
const warn = (check: Check, message: string, fix: Hint | string): Finding => ({ check, status: "warn", message, fix });
const fail = (check: Check, message: string, fix: Hint | string): Finding => ({ check, status: "fail", message, fix });

/** Checks the tools, the store, its lock and the claims, without changing any convoy. With `announce`, it also calls each agent. */
export async function doctor(
  surroundings: Surroundings,
  announce?: (agents: string[]) => void,
): Promise<{ ok: boolean; findings: Finding[] }> {
  const findings: Finding[] = [];
  const examine = async (check: Check, find: () => Finding[] | Promise<Finding[]>): Promise<void> => {
    try {
      findings.push(...(await find()));
    } catch (thrown) {
      const error = expected(thrown);
      findings.push(fail(check, error.message, error.hint));
    }
  };

  await examine("node", checkNode);
  await examine("git", () => checkGit(surroundings));
  await examine("config", async () => {
    const env = { ...surroundings.env, CONVOY_LOCK_TIMEOUT: LOCK_TIMEOUT };
    const context = await openContext({ ...surroundings, env }, undefined, "cli");
    await examine("bd", () => checkBd(context));
    await examine("lock", () => checkLock(context));
    await examine("store", () => checkWritable(context));
    if (!findings.some(({ check, status }) => check === "bd" && status === "fail")) {
      await examine("store", () => checkConvoys(context));
    }
    if (announce)
      await examine("agent", async () => {
        requireNotWorker(context.caller, "start agents");
        requireTrustedConfig(context.workspace, context.projectConfig);
        const names = configuredAgents(context);
        announce(names);
        for (const name of names) await examine("agent", async () => [ok("agent", await tryAgent(context, name))]);
        return [];
      });
    return [];
  });
  return { ok: findings.every(({ status }) => status !== "fail"), findings };
}

function checkNode(): Finding[] {
  const message = `Node ${process.versions.node}`;
  if (Number.parseInt(process.versions.node, 10) >= OLDEST_NODE) return [ok("node", message)];
  return [fail("node", `${message} is too old.`, `Install Node ${OLDEST_NODE} or later.`)];
}

async function checkGit({ cwd, env }: Surroundings): Promise<Finding[]> {
  const path = findProgram("git", env);
  const result = path ? await runProgram(path, ["--version"], { cwd, env, timeoutMs: 10_000 }) : undefined;
  if (result?.code === 0) return [ok("git", result.stdout.trim())];
  const message = path ? `${path} does not run.` : "git is not on PATH.";
  return [warn("git", message, "Install git if you want beads. The local store works without it.")];
}

async function checkBd({ store, env }: Context): Promise<Finding[]> {
  if (!(store instanceof BeadsStore)) {
    if (findProgram("bd", env)) return [ok("bd", "bd is installed, and the local store does not use it")];
    return [ok("bd", "bd is not installed, and the local store needs none")];
  }
  const abilities = await abilitiesOf(store.bd);
  const signal = store.fingerprint() ? "changes are seen without starting bd" : "changes are found by polling";
  return [
    ok("bd", `bd ${abilities.version.join(".")}, ${abilities.columns ? "server" : "embedded"} mode; ${signal}`),
    ...hazardsOf(abilities, store.location).map(({ fatal, message, fix }) => (fatal ? fail : warn)("bd", message, fix)),
  ];
}

function checkLock({ store }: Context): Finding[] {
  const findings = ticketsIn(store.lockFolder).flatMap((ticket): Finding[] => {
    const status = statusOf(ticket);
    if (!status || !ticket.holding) return [];
    const { owner, child } = status.record ?? {};
    const who = owner ? `process ${owner.pid} on ${owner.host}` : "an unknown process";
    if (status.state === "live") {
      return [warn("lock", `The lock is held by ${who}.`, "If it stays so, resume or end that process.")];
    }
    if (status.state === "abandoned") {
      return [warn("lock", `The lock was left by ${who}, which is gone.`, "None is needed: the next write takes it.")];
    }
    const message = `The lock was left by ${who}, whose bd (process ${child?.process.pid}) still runs.`;
    return [warn("lock", message, "None is needed: the next write waits for that bd, and ends it at its deadline.")];
  });
  return findings.length > 0 ? findings : [ok("lock", "free")];
}

function checkWritable({ store, workspace }: Context): Finding[] {
  accessSync(existsSync(store.location) ? store.location : workspace.root, constants.W_OK);
  return [];
}

async function checkConvoys(context: Context): Promise<Finding[]> {
  const { store } = context;
  const findings: Finding[] = [];
  const warned = { ...context, warn: (message: string) => findings.push(warn("store", message, command("list"))) };
  // Finished convoys on beads would cost two calls each, and have no file to be damaged.
  const { molecules, unreadable } = await survey(warned, store.name === "local" ? "all" : "unfinished");
  const open = molecules.filter(({ root }) => root.closedAt === undefined);
  const stranded = strandedNote(context);
  const claims = open.flatMap(checkClaims);
  return [
    ok("store", `${store.name}, in ${store.location}, with ${count(open.length, "open convoy")}`),
    ...unreadable.map(({ error }) => fail("store", error.message, error.hint)),
    ...(stranded ? [warn("store", stranded, command("migrate"))] : []),
    ...findings,
    ...open.flatMap((molecule) => checkMolecule(context, molecule)),
    ...(claims.length > 0 ? claims : [ok("claims", "none is abandoned")]),
  ];
}

function checkMolecule({ workspace }: Context, molecule: CurrentMolecule): Finding[] {
  const { id, root, steps, missing } = molecule;
  const findings: Finding[] = [];
  if (missing.length > 0) {
    const { detail, hint } = whyBlocked(molecule);
    findings.push(fail("store", `${id} has steps ${detail}.`, `Restore them, or: ${hint}`));
  }
  const untrusted = unpinned(workspace, root, [root, ...steps.map(({ bead }) => bead)]).length;
  if (untrusted > 0) {
    findings.push(
      warn("store", `${id} has ${count(untrusted, "command")} that may not run here yet.`, command("trust", id)),
    );
  }
  return findings;
}

function checkClaims(molecule: CurrentMolecule): Finding[] {
  const { id, root, steps, abandoned, now } = molecule;
  if (leftByRun(molecule)?.verdict === "died") {
    const message = `${root.marks.run?.id} died while it had ${id}. Its workers may have left processes, and results to store.`;
    return [warn("claims", message, advice`${command("run", id)}, or only to clear up: ${command("stop", id)}`)];
  }
  return steps.flatMap((step): Finding[] => {
    if (abandoned.includes(step.id)) {
      const message = `${nameOf(step)} was left by ${step.bead.marks.left?.holder}, who died. It is on offer again.`;
      return [warn("claims", message, command("next", id, "--claim"))];
    }
    if (!step.claim) return [];
    const since = Date.parse(step.claim.since);
    const process = step.claim.record?.process;
    if (now - since < LONG_CLAIM_MS || (process && lifeOf(process, since) === "alive")) return [];
    const message = `${nameOf(step)} has been held by ${step.claim.holder} for ${formatDuration(now - since)}, and convoy cannot tell whether they are still at it.`;
    return [warn("claims", message, advice`If they are not: ${command("unclaim", step.id, "--force")}`)];
  });
}
