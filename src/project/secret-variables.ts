import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { isWellFormedId } from "../core/model/bead.ts";
import type { Molecule } from "../core/model/molecule.ts";
import type { Plan } from "../core/model/plan.ts";
import { variableName } from "../core/settings/settings.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { mapStrings, unlessEmpty } from "../core/text/values.ts";
import { makeStateFolder, stateFolder } from "../store/local/folders.ts";
import { makeKeptFolder, namesIn, readJson, syncPath } from "../system/files.ts";
import { MASK, maskFor } from "../system/secrets.ts";
import type { Workspace } from "../system/workspace.ts";

// The store is synced, so a variable that holds a secret is stored masked. Its value stays in a file on this machine.

type Variables = Record<string, string>;

export const secretsFolder = (workspace: Workspace): string => join(stateFolder(workspace.root), "secrets");

const keptFor = (workspace: Workspace, mol: string): Variables =>
  readJson(join(secretsFolder(workspace), mol), z.record(z.string(), z.string())) ?? {};

/** The values that are kept for each convoy, by the names that they have in the environment. */
export const keptVariables = (workspace: Workspace): Variables[] =>
  namesIn(secretsFolder(workspace))
    .filter(isWellFormedId)
    .map((mol) => keptFor(workspace, mol));

export function keepVariables(workspace: Workspace, mol: string, { secrets = {} }: Plan): void {
  if (Object.keys(secrets).length === 0) return;
  makeStateFolder(stateFolder(workspace.root));
  makeKeptFolder(secretsFolder(workspace));
  const path = join(secretsFolder(workspace), mol);
  writeFileSync(path, JSON.stringify(secrets), { mode: 0o600 });
  syncPath(path);
}

/** Takes the secrets out of a plan's texts. Where one was a variable, a step is told the variable to read. */
export function withoutSecrets(plan: Plan, envs: NodeJS.ProcessEnv[]): Plan {
  const given = Object.entries(plan.vars).map(([name, value]) => [variableName(name), value] as const);
  const mask = maskFor(...envs, Object.fromEntries(given));
  const secrets = given.filter(([, value]) => mask(value) !== value);
  const wholeSecrets = secrets.filter(([, value]) => mask(value) === MASK);
  const clean = (text: string): string =>
    mask(wholeSecrets.reduce((rest, [name, value]) => rest.replaceAll(value, () => `$${name}`), text));
  const cleaned = <T extends { title: string; description: string }>(part: T): T => ({
    ...part,
    title: clean(part.title),
    description: clean(part.description),
  });
  const cleanData = <T>(data: T): T => (secrets.length === 0 ? data : mapStrings(data, clean));
  return {
    ...cleaned(plan),
    vars: Object.fromEntries(Object.entries(plan.vars).map(([name, value]) => [name, mask(value)])),
    secrets: unlessEmpty(Object.fromEntries(secrets)),
    steps: plan.steps.map((step) => ({
      ...cleaned(step),
      notes: clean(step.notes),
      assignee: step.assignee && clean(step.assignee),
      labels: cleanData(step.labels),
      metadata: cleanData(step.metadata),
    })),
  };
}

/** A convoy's variables, by their names in the environment. Another host takes the secret ones from its own. */
export function variablesOf(
  { workspace, env }: { workspace: Workspace; env: NodeJS.ProcessEnv },
  { id, root }: Molecule,
): Variables {
  const { vars = {}, secrets = [] } = root.frozen;
  const kept = secrets.length > 0 ? keptFor(workspace, id) : {};
  const entries = Object.entries(vars).map(([name, stored]): [string, string] => {
    const variable = variableName(name);
    const value = secrets.includes(variable) ? (kept[variable] ?? env[variable]) : stored;
    if (value !== undefined) return [variable, value];
    const message = `The variable ${name} of ${id} holds a secret, which is not in the store, nor on this machine.`;
    throw new ConvoyError("not_found", message, `Set ${variable} in the environment, then repeat the command.`);
  });
  return Object.fromEntries(entries);
}

/** For use before a claim, which would otherwise be left with no command to run. */
export const requireVariables = (...args: Parameters<typeof variablesOf>): void => void variablesOf(...args);
