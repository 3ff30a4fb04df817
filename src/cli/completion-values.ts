import { isReadyToLand } from "../core/landing/request.ts";
import { rootInId } from "../core/model/bead.ts";
import type { Molecule } from "../core/model/molecule.ts";
import { isFinished, isWork, type Step } from "../core/model/step.ts";
import { leftByRun, runOn } from "../core/policy/supervision.ts";
import { MEANINGS } from "../core/settings/meanings.ts";
import { AGENT_KINDS, definitionsIn, SETTING_KEYS } from "../core/settings/settings.ts";
import { once } from "../core/text/values.ts";
import { hostsOf } from "../core/transitions/takeover.ts";
import { FormulaFiles } from "../project/formulas/formula-files.ts";
import { allRuns, stateOf } from "../run/records/run-record.ts";
import type { Context } from "../transactions/context.ts";
import { survey } from "../transactions/look.ts";
import { unmergedConvoys } from "../transactions/unmerged.ts";

export type Candidate = [word: string, about: string];
export const FILES = ":files";
export const SHELLS = ["bash", "zsh", "fish"];

const isHeld = ({ claim }: Step): boolean => claim !== undefined;
const isDoable = (step: Step): boolean => isWork(step) && (step.state === "ready" || isHeld(step));

/** The steps that a verb can act on. Any other verb is offered all. */
const FITTING: Record<string, (step: Step) => boolean> = {
  claim: (step) => isWork(step) && step.state === "ready",
  done: (step) => isDoable(step) && step.kind === "agent",
  exec: (step) => isDoable(step) && step.kind === "command",
  fail: isDoable,
  unclaim: isHeld,
  retry: ({ state }) => state === "failed",
  skip: (step) => step.kind !== "human" && !isFinished(step) && step.blockers.length === 0,
  reopen: isFinished,
};
const FITTING_CONVOYS: Record<string, (molecule: Molecule) => boolean> = {
  land: isReadyToLand,
  stop: ({ root }) => runOn(root) !== undefined,
  retry: (molecule) => molecule.index.any("failed") || leftByRun(molecule)?.verdict === "parked",
};
const FLAG_KINDS: Record<string, string> = {
  "--mol": "mol",
  "--seen": "gate",
  "--agent": "agent",
  "--var": "var",
  "-C": "file",
  "--result-file": "file",
  "--file": "file",
  "--var-file": "var",
  "--rework": "earlier step",
  ...Object.fromEntries(["--step", "--needs", "--blocks"].map((flag) => [flag, "any step"])),
};
/** Verbs that are also offered finished convoys. */
const LOOKING_BACK = ["status", "report", "logs", "watch"];
const MOST_FINISHED = 10;

/** The ids and names that the workspace has now. It writes nothing, and what cannot be read is not offered. */
export class LiveValues {
  constructor(
    private readonly open: () => Promise<Context>,
    private readonly line: { verb?: string; args: string[]; mol?: string },
  ) {}

  readonly #context = once(() => this.open());
  readonly #convoys = once(async (): Promise<Molecule[]> => (await survey(await this.#context(), "open")).molecules);

  ofFlag(flag: string, typed: string): Promise<Candidate[]> {
    return this.ofKind(FLAG_KINDS[flag] ?? "", typed);
  }

  ofKind(kind: string, typed: string): Promise<Candidate[]> {
    return this.#read(kind, typed).catch(() => []);
  }

  async #read(kind: string, typed: string): Promise<Candidate[]> {
    const { verb = "", args } = this.line;
    const bare = (words: readonly string[]): Candidate[] => [...new Set(words)].map((word) => [word, ""]);
    switch (kind) {
      case "shell":
        return bare(SHELLS);
      case "file":
        return [[FILES, ""]];
      case "action":
        return bare(["list", "get", "set", "unset", "edit"]);
      case "key":
        return SETTING_KEYS.config.map((key) => [key, MEANINGS[key]?.[0] ?? ""]);
      case "key=value":
        return bare(SETTING_KEYS.step.map((key) => `${key}=`));
      case "mol":
        return this.#mols();
      case "step":
        return this.#steps(FITTING[verb] ?? (() => true), typed);
      case "any step":
        return this.#steps(() => true, typed);
      case "earlier step":
        return this.#steps((step) => step.kind !== "human" && isFinished(step), typed);
      case "gate":
        return this.#steps(({ kind, state }) => kind === "human" && state === "ready", typed);
      case "host":
        return bare((await this.#convoys()).flatMap(hostsOf));
      case "agent":
        return bare([
          ...AGENT_KINDS,
          ...(["run", "plan", "land"].includes(verb) ? Object.keys((await this.#context()).config.agents ?? {}) : []),
        ]);
      case "name": {
        const frozen = (await this.#convoys()).map(({ root }) => root.frozen.settings);
        return bare([(await this.#context()).config, ...frozen].flatMap(definitionsIn).map(({ name }) => name));
      }
      case "run": {
        const { workspace } = await this.#context();
        const runs = allRuns(workspace).map((run): Candidate => [run.id, stateOf(workspace, run)]);
        return verb === "stop" ? runs.filter(([, state]) => state === "running") : runs.slice(-MOST_FINISHED);
      }
      case "formula": {
        const files = new FormulaFiles(await this.#context()).all().toReversed();
        const named = [...new Map(files.map(({ name, origin }) => [name, `${origin} formula`]))].sort();
        const isPath = /[/.]/.test(typed) || !named.some(([name]) => name.startsWith(typed));
        return isPath ? [...named, [FILES, ""]] : named;
      }
      case "var": {
        const { validate } = await import("../operations/convoys/formulas.ts");
        const { formulas } = await validate(await this.#context(), { names: args.slice(0, 1), vars: new Map() });
        return formulas.flatMap(({ variables }) =>
          variables.map(({ name, description }): Candidate => [`${name}=`, description ?? ""]),
        );
      }
      default:
        return [];
    }
  }

  async #mols(): Promise<Candidate[]> {
    const fits = FITTING_CONVOYS[this.line.verb ?? ""] ?? (() => true);
    const open = (await this.#convoys()).filter(fits).map(({ id, root }): Candidate => [id, root.title]);
    const unmerged =
      this.line.verb === "land" ? await unmergedConvoys({ ...(await this.#context()), isDryRun: true }) : [];
    open.push(...unmerged.map(({ molecule: { id, root } }): Candidate => [id, root.title]));
    if (!LOOKING_BACK.includes(this.line.verb ?? "")) return open;
    const all = await (await this.#context()).store.reading((reader) => reader.roots("all"));
    const finished = all.filter(({ closedAt }) => closedAt).slice(-MOST_FINISHED);
    return [...open, ...finished.map(({ id }): Candidate => [id, "finished"])];
  }

  /** Keys where the convoy is known, and ids where it is not, or where no key fits what is typed. */
  async #steps(fits: (step: Step) => boolean, typed: string): Promise<Candidate[]> {
    const mol = this.line.mol ?? rootInId(this.line.args[0] ?? "");
    const convoys = (await this.#convoys()).filter(({ id }) => id === (mol ?? id));
    const steps = convoys.flatMap((convoy) => convoy.steps.filter(fits));
    const isPlain = ({ key }: Step): boolean => /^[\p{L}\p{M}\p{N}_][\p{L}\p{M}\p{N}_.-]*$/u.test(key);
    const byKey = convoys.length === 1 && steps.some(({ key }) => key.startsWith(typed));
    return steps.map((step) =>
      byKey && isPlain(step) ? [step.key, step.title] : [step.id, `${step.key}: ${step.title}`],
    );
  }
}
