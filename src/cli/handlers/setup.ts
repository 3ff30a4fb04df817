import { EXIT_CODES } from "../../core/errors.ts";
import type { Context } from "../../operations/context.ts";
import { doctor as examine } from "../../operations/doctor.ts";
import { init as initialize } from "../../operations/init.ts";
import { lookAtAll } from "../../operations/look.ts";
import { migrate as moveToBeads } from "../../operations/migrate.ts";
import { isTrusted, trust as reviewAndPin } from "../../operations/trust.ts";
import { molOf, requireNoneBesideOpen } from "../arguments.ts";
import { outcome } from "../outcome.ts";
import { printableCopy } from "../output.ts";
import { confirm, hasTerminal } from "../prompt.ts";
import { renderCommands, renderFindings, renderInitialized, renderMigration, trustVerdict } from "../render/setup.ts";
import type { Handler, Invocation, Outcome } from "../verb.ts";

export const init: Handler = async ({ flags, surroundings }) => {
  const agents = [flags.agent ?? []].flat().flatMap((names) => names.split(","));
  const initialized = initialize(surroundings, agents, flags.skillOnly === true);
  return outcome(initialized, renderInitialized, initialized.files.some(({ reason }) => reason) ? 1 : 0);
};

export const trust: Handler = async (call) => {
  requireNoneBesideOpen("trust", call.flags, molOf(call));
  const context = await call.context();
  if (!call.flags.open) return trustOne(call, context, molOf(call));
  const { molecules } = await lookAtAll(context, "unfinished");
  const outcomes: Outcome[] = [];
  for (const { id } of molecules) outcomes.push(await trustOne(call, context, id));
  const exitCode = Math.max(0, ...outcomes.map((each) => each.exitCode ?? 0));
  return {
    data: { convoys: outcomes.map(({ data }) => data), trusted: exitCode === 0 },
    text: () => outcomes.map(({ text }) => text?.()).join("\n\n") || "No convoy is open.",
    exitCode,
  };
};

async function trustOne({ flags: { yes } }: Invocation, context: Context, mol: string | undefined): Promise<Outcome> {
  let shown = false;
  const review = await reviewAndPin(context, mol, async (pending) => {
    if (yes || !hasTerminal()) return yes === true;
    shown = true;
    process.stderr.write(`${renderCommands(printableCopy(pending))}\n\n`);
    return confirm("Let these run on this machine?");
  });
  const trusted = isTrusted(review);
  const render = (data: typeof review): string =>
    [
      ...(shown || data.commands.length + data.settings.length === 0 ? [] : [renderCommands(data), ""]),
      trustVerdict(data),
    ].join("\n");
  return outcome({ ...review, trusted }, render, trusted ? 0 : EXIT_CODES.not_trusted);
}

export const migrate: Handler = async (call) => {
  const migration = await moveToBeads(await call.context());
  return outcome(migration, renderMigration, migration.left.length > 0 ? 1 : 0);
};

export const doctor: Handler = async ({ surroundings }) => {
  const report = await examine(surroundings);
  return outcome(report, renderFindings, report.ok ? 0 : 1);
};
