import { EXIT_CODES } from "../../core/errors.ts";
import { doctor as examine } from "../../operations/doctor.ts";
import { init as initialize } from "../../operations/init.ts";
import { migrate as moveToBeads } from "../../operations/migrate.ts";
import { isTrusted, trust as reviewAndPin } from "../../operations/trust.ts";
import { molOf } from "../arguments.ts";
import { outcome } from "../outcome.ts";
import { printableCopy } from "../output.ts";
import { confirm, hasTerminal } from "../prompt.ts";
import { renderCommands, renderFindings, renderInitialized, renderMigration, trustVerdict } from "../render/setup.ts";
import type { Handler } from "../verb.ts";

export const init: Handler = async ({ flags, surroundings }) =>
  outcome(
    initialize(
      surroundings,
      [flags.agent ?? []].flat().flatMap((names) => names.split(",")),
    ),
    renderInitialized,
  );

export const trust: Handler = async (call) => {
  let shown = false;
  const review = await reviewAndPin(await call.context(), molOf(call), async (pending) => {
    if (call.flags.yes || !hasTerminal()) return call.flags.yes === true;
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
};

export const migrate: Handler = async (call) => {
  const migration = await moveToBeads(await call.context());
  return outcome(migration, renderMigration, migration.left.length > 0 ? 1 : 0);
};

export const doctor: Handler = async ({ surroundings }) => {
  const report = await examine(surroundings);
  return outcome(report, renderFindings, report.ok ? 0 : 1);
};
