import { EXIT_CODES, usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { entryOf, textOf } from "../../core/text/values.ts";
import { didYouMean, excerpt } from "../../core/text/wording.ts";
import { doctor as examine } from "../../operations/setup/doctor.ts";
import { init as initialize } from "../../operations/setup/init.ts";
import { migrate as moveToBeads } from "../../operations/setup/migrate.ts";
import { isTrusted, trust as reviewAndPin } from "../../operations/setup/trust.ts";
import { printable, printableCopy } from "../../present/output.ts";
import { renderConfig, renderConfigChange } from "../../present/settings.ts";
import { lines, nextLine } from "../../present/style.ts";
import type { Context } from "../../transactions/context.ts";
import { lookAtAll } from "../../transactions/look.ts";
import { molOf, requireNoneBesideOpen } from "../input/arguments.ts";
import { confirm, hasTerminal, mayOfferMenu } from "../input/prompt.ts";
import type { Handler, Invocation, VerbResult } from "../input/verb.ts";
import { outcome } from "../render/outcome.ts";
import { renderCommands, renderFindings, renderInitialized, renderMigration, trustVerdict } from "../render/setup.ts";

export const init: Handler = async ({ flags, surroundings }) => {
  const agents = [flags.agent ?? []].flat().flatMap((names) => names.split(","));
  const initialized = await initialize(surroundings, agents, flags.skillOnly === true);
  return outcome(initialized, renderInitialized, initialized.files.some(({ reason }) => reason) ? 1 : 0);
};

export const trust: Handler = async (call) => {
  requireNoneBesideOpen("trust", call.flags, molOf(call));
  const context = await call.context();
  if (!call.flags.open) return trustOne(call, context, molOf(call));
  const { molecules } = await lookAtAll(context, "unfinished");
  const outcomes: VerbResult[] = [];
  for (const { id } of molecules) outcomes.push(await trustOne(call, context, id));
  // A convoy's review includes the config, which a host with an empty queue must trust too.
  const config = molecules.length === 0 ? await trustOne(call, context, undefined) : undefined;
  const all = config ? [config] : outcomes;
  const exitCode = Math.max(0, ...all.map((each) => each.exitCode ?? 0));
  return {
    data: { convoys: outcomes.map(({ data }) => data), config: config?.data, trusted: exitCode === 0 },
    text: () =>
      lines(all.map(({ text }) => text?.()).join("\n\n"), exitCode !== 0 && nextLine("convoy trust --open --yes")),
    exitCode,
  };
};

async function trustOne({ flags }: Invocation, context: Context, mol: string | undefined): Promise<VerbResult> {
  const { yes, open } = flags;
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
      ...(shown || renderCommands(data) === "" ? [] : [renderCommands(data), ""]),
      trustVerdict(data),
      ...(trusted || open ? [] : [nextLine(`convoy trust ${data.mol ? `${data.mol} ` : ""}--yes`)]),
    ].join("\n");
  return outcome({ ...review, trusted }, render, trusted ? 0 : EXIT_CODES.not_trusted);
}

export const migrate: Handler = async (call) => {
  const migration = await moveToBeads(await call.context());
  return outcome(migration, renderMigration, migration.left.length > 0 ? 1 : 0);
};

export const doctor: Handler = async ({ surroundings, flags }) => {
  const announce = (agents: string[]): void =>
    void process.stderr.write(
      `Making one small real call to ${printable(agents.join(", "))}. Each may cost a few cents.\n`,
    );
  const report = await examine(surroundings, flags.agents ? announce : undefined);
  return outcome(report, renderFindings, report.ok ? 0 : 1);
};

const CONFIG_ARGUMENTS: Record<string, string> = { list: "", get: "KEY", set: "KEY VALUE", unset: "KEY", edit: "" };

export const config: Handler = async (call) => {
  const {
    args: [action, key = "", ...words],
    flags: { global = false },
    surroundings,
  } = call;
  const wanted = entryOf(CONFIG_ARGUMENTS, action ?? "list");
  if (wanted === undefined)
    throw usageError(
      `config has no "${excerpt(action ?? "")}".${didYouMean(action ?? "", Object.keys(CONFIG_ARGUMENTS))}`,
      command("config", "--help"),
    );
  if ((key !== "") !== (wanted !== "") || words.length > 0 !== (action === "set"))
    throw usageError(`config ${action} takes ${wanted || "no arguments"}.`, command("config", "--help"));
  const operations = {
    ...(await import("../../operations/setup/config-list.ts")),
    ...(await import("../../operations/setup/config-change.ts")),
  };
  switch (action) {
    case "get":
      return outcome(await operations.getConfig(surroundings, key, global), ({ value }) =>
        value === null ? "" : textOf(value),
      );
    case "set":
      return outcome(await operations.setConfig(surroundings, key, words, global), renderConfigChange);
    case "unset":
      return outcome(await operations.unsetConfig(surroundings, key, global), renderConfigChange);
    case "edit": {
      operations.requireMayConfigure(surroundings);
      const { VISUAL, EDITOR } = surroundings.env;
      if (!hasTerminal() && !VISUAL && !EDITOR)
        throw usageError("config edit needs a terminal.", "convoy config set KEY VALUE");
      return outcome(
        await (await import("../menus/config-editor.ts")).editInProgram(surroundings, global),
        renderConfigChange,
      );
    }
  }
  if (action === "list" || !mayOfferMenu(call))
    return outcome(await operations.listConfig(surroundings, global), renderConfig);
  const isDone = await (await import("../menus/config-editor.ts")).editInMenu(surroundings, global);
  return { data: {}, text: () => "", exitCode: isDone ? 0 : EXIT_CODES.interrupted };
};
