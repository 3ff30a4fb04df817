import { createHash } from "node:crypto";
import { appendFileSync, statSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { join } from "node:path";
import type { Bead } from "../core/model/bead.ts";
import type { Molecule } from "../core/model/molecule.ts";
import { nameOf, type Step } from "../core/model/step.ts";
import { lineageOf } from "../core/model/step-settings.ts";
import { requireNoDoubt } from "../core/policy/poured-by-bd.ts";
import { definitionsIn, rightsIn, type Settings } from "../core/settings/settings.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { command } from "../core/text/hint.ts";
import { inKeyOrder, unlessEmpty } from "../core/text/values.ts";
import { makeStateFolder, stateFolder } from "../store/local/folders.ts";
import { makeKeptFolder, readIfPresent, statIfPresent } from "../system/files.ts";
import { machineId } from "../system/processes/liveness.ts";
import type { Workspace } from "../system/workspace.ts";

// A convoy can arrive through a synced database, and a config through a clone, so their commands run only once a hash
// of them is pinned. Pins are kept in the workspace, where a sandboxed agent can write them too. The hash covers this
// machine and workspace, so a pin made elsewhere does not match.

/** Facts that another machine cannot know. A Mac's host name changes with the network, so it is not used. */
function thisMachine(): string {
  return process.platform === "linux" ? `${machineId()} ${hostname()}` : `${statSync(homedir()).birthtimeMs}`;
}

function hash(workspace: Workspace, pinned: unknown[]): string {
  return createHash("sha256")
    .update(JSON.stringify([thisMachine(), workspace.root, ...pinned], inKeyOrder))
    .digest("hex");
}

/** The settings that run or push something, or let an agent do more than it could. Empty if there are none. */
export function powersIn(settings: Settings = {}): Settings {
  const { run, setup, teardown, notify, agents, remote, branch, land, trusted_bots } = settings;
  const defined = definitionsIn(settings);
  const powers = {
    run,
    checks: defined.length > 0 ? defined : undefined,
    setup,
    teardown,
    remote,
    branch: (remote ?? land) && branch,
    land,
    trusted_bots,
    notify,
    agents,
    ...rightsIn(settings),
  };
  return Object.fromEntries(Object.entries(powers).filter(([, value]) => value !== undefined));
}

/** The powers of each step that a step with `for_each` will make, and the variables that it gives them. */
function powersOfCopies({ frozen: { pattern } }: Bead): object[] {
  const ofSteps =
    pattern?.steps.flatMap(({ settings, each }): (object | undefined)[] => [powersIn(settings), each?.vars]) ?? [];
  return [...ofSteps, pattern?.vars].flatMap((powers = {}) => (unlessEmpty(powers) ? [powers] : []));
}

/** A copy that can do no more than its pattern says is covered by the pin of the step that has grown. */
function isAsItsPattern(bead: Bead, group: Bead | undefined): boolean {
  const text = (powers: object): string => JSON.stringify(powers, inKeyOrder);
  const known = new Set([{}, ...(group && bead.id.startsWith(`${group.id}.c`) ? powersOfCopies(group) : [])].map(text));
  return [powersIn(bead.frozen.settings), ...powersOfCopies(bead)].every((powers) => known.has(text(powers)));
}

/** The variables count too, since a command may evaluate them. */
function pinFor(workspace: Workspace, root: Bead, bead: Bead): string {
  const { settings, landing, pattern } = bead.frozen;
  const copies = pattern && powersOfCopies(bead);
  return hash(workspace, [bead.id, { ...powersIn(settings), ...landing, copies }, root.frozen.vars ?? {}]);
}

/** The name of the config's pin file, which no convoy id can equal. */
const CONFIG = "config";
const pinsFolder = (workspace: Workspace): string => join(stateFolder(workspace.root), "pins");
const hasPowers = (settings?: Settings): boolean => Object.keys(powersIn(settings)).length > 0;

/** The last pin file is cached, because a run checks it for every step. */
let lastRead: { stamp: string; pins: Set<string> } | undefined;

function pinsOf(workspace: Workspace, name: string): Set<string> {
  const path = join(pinsFolder(workspace), name);
  const stats = statIfPresent(path);
  const stamp = `${path} ${stats?.size} ${stats?.ctimeMs}`;
  if (lastRead?.stamp !== stamp) lastRead = { stamp, pins: new Set(readIfPresent(path)?.split("\n")) };
  return lastRead.pins;
}

function addPins(workspace: Workspace, name: string, pins: string[]): void {
  if (pins.length === 0) return;
  makeStateFolder(stateFolder(workspace.root));
  makeKeptFolder(pinsFolder(workspace));
  appendFileSync(join(pinsFolder(workspace), name), `\n${pins.join("\n")}\n`);
}

/** The issues in `beads` that need a pin and have none. */
export function unpinned(workspace: Workspace, root: Bead, beads: Bead[]): Bead[] {
  const groups = new Map(beads.flatMap((bead) => (bead.frozen.pattern ? [[bead.id, bead]] : [])));
  const needingPins = beads.filter((bead) => {
    const { settings, copy } = bead.frozen;
    const isPowerful = hasPowers(settings) || powersOfCopies(bead).length > 0;
    return isPowerful && !(copy && isAsItsPattern(bead, groups.get(copy.of)));
  });
  const pins = needingPins.length > 0 ? pinsOf(workspace, root.id) : undefined;
  return needingPins.filter((bead) => !pins?.has(pinFor(workspace, root, bead)));
}

export function pin(workspace: Workspace, root: Bead, beads: Bead[]): void {
  addPins(
    workspace,
    root.id,
    unpinned(workspace, root, beads).map((bead) => pinFor(workspace, root, bead)),
  );
}

export function configIsPinned(workspace: Workspace, project: Settings): boolean {
  return !hasPowers(project) || pinsOf(workspace, CONFIG).has(hash(workspace, [powersIn(project)]));
}

export function pinConfig(workspace: Workspace, project: Settings): void {
  if (!configIsPinned(workspace, project)) addPins(workspace, CONFIG, [hash(workspace, [powersIn(project)])]);
}

/** Call before running a command of these steps, their groups or their convoy, which may come from a synced store. */
export function requireTrusted(workspace: Workspace, molecule: Molecule, steps: Step[]): void {
  const { id, root, index } = molecule;
  requireNoDoubt(molecule);
  const [first] = unpinned(workspace, root, [root, ...new Set(steps.flatMap(lineageOf).map(({ bead }) => bead))]);
  if (!first) return;
  const step = index.get(first.id);
  throw new ConvoyError(
    "not_trusted",
    `The commands or rights of ${step ? nameOf(step) : id} were not poured in this workspace, or have changed since. Nothing was run. A person should read them first.`,
    command("trust", id),
  );
}

/** Call before acting on anything in the project's config, which may have come with a clone. */
export function requireTrustedConfig(workspace: Workspace, project: Settings): void {
  if (configIsPinned(workspace, project)) return;
  throw new ConvoyError(
    "not_trusted",
    `The project's .convoy/config.toml sets ${Object.keys(powersIn(project)).join(", ")}, and has not been trusted here as it now stands.`,
    command("trust"),
  );
}
