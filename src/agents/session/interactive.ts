import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { SessionMark } from "../../core/model/records.ts";
import { rulesOf } from "../../core/settings/rules.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { outboxIn, reportIn, ticketPath, type WorkerReport, type WorkerTicket } from "../../project/worker-files.ts";
import { withScratch } from "../../system/files.ts";
import type { Exit } from "../../system/processes/job.ts";
import { processRef } from "../../system/processes/liveness.ts";
import { leavingInterruptsToChild } from "../../system/signals.ts";
import type { Context } from "../../transactions/context.ts";
import type { Adapter } from "../port/adapter.ts";
import { type Agent, majorOf } from "../registry.ts";
import { installBdGuard, workerEnvironment } from "./launch.ts";
import { sessionsFolder } from "./session-files.ts";

interface Seat {
  agent: Agent;
  session: SessionMark;
  cwd: string;
  env: NodeJS.ProcessEnv;
  ticket: Omit<WorkerTicket, "process">;
}

export function requireAttachable({ name, adapter }: Agent): NonNullable<Adapter["attach"]> {
  if (adapter.attach) return adapter.attach;
  throw new ConvoyError(
    "unenforceable",
    `convoy knows no interactive program of ${name}.`,
    "Use convoy tell, or reject the gate with --rework.",
  );
}

/**
 * Gives the terminal to the agent's own program until that ends. The agent is still a worker: it answers no gate,
 * and its `convoy done` only leaves a report.
 */
export function openInteractive(
  { workspace, env: own }: Context,
  seat: Seat,
): Promise<{ exit: Exit; report?: WorkerReport }> {
  const { agent, session, cwd, ticket } = seat;
  return withScratch(async (scratch) => {
    mkdirSync(outboxIn(scratch));
    writeFileSync(ticketPath(scratch), JSON.stringify({ ...ticket, process: processRef(process.pid) }));
    const env = workerEnvironment(scratch, cwd, seat.env);
    installBdGuard(scratch, env);
    const launch = requireAttachable(agent)({
      ...{ env, scratch, model: session.model, resume: session.id, isolated: session.isolated },
      ...{ access: session.asks ? "ask" : "restricted", rules: rulesOf({}), writable: [] },
      sessions: join(sessionsFolder(workspace, own), ticket.mol),
      major: await majorOf(agent, workspace.root),
    });
    const [program = "", ...words] = agent.command;
    const exit = await leavingInterruptsToChild(async (): Promise<Exit> => {
      const child = spawn(program, [...words, ...launch.args], {
        cwd,
        env: { ...env, ...launch.env },
        stdio: "inherit",
      });
      const end = (): void => void child.kill();
      process.once("exit", end);
      const [code, signal] = await once(child, "exit").finally(() => process.off("exit", end));
      return typeof code === "number" ? { code } : { signal: String(signal) };
    });
    return { exit, report: reportIn(scratch) };
  });
}
