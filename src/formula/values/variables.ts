import { asTextInCopy, hasPlaceholder, isOfCopy } from "../../core/growth/placeholders.ts";
import { variableName } from "../../core/settings/settings.ts";
import { LIMITS, textProblem, USE_A_FILE } from "../../core/text/limits.ts";
import { closest, excerpt } from "../../core/text/wording.ts";
import type { Compilation } from "../read/compilation.ts";
import type { Variable } from "../read/draft.ts";
import { type Place, suggestionFor } from "../syntax/problems.ts";
import { FALSE_WORDS, withSections } from "./sections.ts";
import { checkValue } from "./value-rules.ts";

/**
 * `pour` needs every value. `check` leaves one that is missing as it is written, and `check-all` also keeps the
 * steps that conditions would leave out. `recognize` fills in nothing, to tell whether a molecule came from here.
 */
export type Purpose = "pour" | "check" | "check-all" | "recognize";

const PLACEHOLDER = /\{\{ ?([\p{L}_][\p{L}\p{M}\p{N}_-]{0,100}) ?\}\}/gu;
const OTHER_TEMPLATES_WORDS = ["end", "else"];

/** The variables that keep each `{{name}}` in some text as it is written. */
export function keptAsText(text: string): Record<string, { default: string }> {
  const names = [...text.matchAll(PLACEHOLDER)].flatMap(([whole, name = ""]) =>
    whole.includes(" ") ? [] : name.normalize(),
  );
  return Object.fromEntries(names.map((name) => [name, { default: `{{${name}}}` }]));
}

/** The values of one pour, and the only place where `{{name}}` is filled in. */
export class Variables {
  readonly declared: Map<string, Variable>;
  /** The variables that a pour would need and that were not passed. */
  readonly missing = new Set<string>();
  readonly #used = new Set<string>();
  readonly #advised = new Map<string, string>();

  constructor(
    declared: ReadonlyMap<string, Variable>,
    readonly purpose: Purpose,
    private readonly compilation: Compilation,
    /** For a formula that is run for each item: the pour's variables, and the values that each item gives. */
    private readonly copy?: { outer: Variables; values: ReadonlyMap<string, string> },
  ) {
    this.declared = new Map(declared);
  }

  declare(name: string, variable: Variable): void {
    if (!this.declared.has(name)) this.declared.set(name, variable);
  }

  /** Fills placeholders in one pass, so that nothing in a value is read as a placeholder. */
  fill(text: string, place: Place, isCopied = false): string {
    const inCopy = isCopied || this.copy !== undefined;
    const { budget } = this.compilation;
    budget.spend("characters", text.length, place);
    return withSections(text, (name) => this.#isSet(name)).replace(PLACEHOLDER, (whole, written: string) => {
      const name = written.normalize();
      const ofItem = this.copy?.values.get(name);
      if (ofItem !== undefined || (inCopy && isOfCopy(name))) return ofItem ?? whole;
      const value =
        whole === `{{${written}}}` ? this.#valueOrReport(name, place) : this.#noteSpaces(whole, name, place);
      budget.spend("characters", value?.length ?? 0, place);
      return value === undefined ? whole : inCopy ? asTextInCopy(value) : value;
    });
  }

  /** Undefined where the name is no variable, or its value is not known. */
  #isSet(name: string): boolean | undefined {
    if (this.purpose === "recognize" || this.isText(name)) return undefined;
    const isKnown = this.declared.has(name) || this.lookUp(name) !== undefined;
    return isKnown ? !FALSE_WORDS.includes(this.lookUp(name)?.toLowerCase() ?? "") : undefined;
  }

  /** The variables of a formula that is run for each item. `values` may hold placeholders. */
  forCopies(declared: ReadonlyMap<string, Variable>, values: ReadonlyMap<string, string>): Variables {
    return new Variables(declared, this.purpose, this.compilation, { outer: this, values });
  }

  /** Checks the values of a formula that is run for each item, and returns those that the pour does not have. */
  concludeCopy(): Record<string, string> {
    const own = [...this.declared].flatMap(([name, variable]) => {
      const ofItem = this.copy?.values.get(name);
      if (ofItem !== undefined) {
        if (!hasPlaceholder(ofItem)) checkValue(name, variable, ofItem, this.compilation);
        else if (variable.enum?.length || variable.pattern)
          this.compilation.report.error(
            variable.place,
            `"${name}" comes with each item, so its enum or pattern could not be checked.`,
            "Check it in a command step instead.",
          );
        return [];
      }
      const value = this.#value(name);
      if (variable.required && value === undefined) this.#noteMissing(name, variable.place);
      checkValue(name, variable, value, this.compilation);
      return value === undefined || this.copy?.outer.lookUp(name) !== undefined ? [] : [[name, asTextInCopy(value)]];
    });
    for (const name of this.missing) this.copy?.outer.missing.add(name);
    return Object.fromEntries([...own, ...(this.copy?.values ?? [])]);
  }

  /** Fills text that will be parsed, such as a count or a timeout. Undefined if any value is missing. */
  fillIfKnown(text: string, place: Place): string | undefined {
    const names = [...text.matchAll(PLACEHOLDER)].map(([, name = ""]) => name.normalize());
    const known = names.map((name) => this.#isKnown(name, place) && this.#valueOrReport(name, place) !== undefined);
    return known.every(Boolean) ? this.fill(text, place) : undefined;
  }

  /** The value that a condition tests. A declared, optional variable with no value counts as empty. */
  forCondition(name: string, place: Place): string | undefined {
    this.#used.add(name);
    if (!this.#isKnown(name, place) || this.purpose === "recognize" || this.purpose === "check-all") return undefined;
    return this.#value(name) ?? (this.declared.get(name)?.required ? undefined : "");
  }

  lookUp(name: string): string | undefined {
    this.#used.add(name);
    return this.#value(name);
  }

  /** True for a variable whose value is its own placeholder, which only keeps `{{name}}` as literal text. */
  isText(name: string): boolean {
    return this.#value(name) === `{{${name}}}`;
  }

  /** Warns of an unknown `$CONVOY_VAR_` name, since the shell would silently treat it as empty. */
  checkCommand(command: string, place: Place): void {
    if (!command.includes("CONVOY_VAR_")) return;
    const { budget, given, report } = this.compilation;
    budget.spend("searches", this.declared.size, place);
    const known = [this.declared, given, this.copy?.values, this.copy?.outer.declared]
      .flatMap((names) => [...(names?.keys() ?? [])])
      .map(variableName);
    for (const [name] of command.matchAll(/CONVOY_VAR_\w+/g)) {
      if (known.includes(name)) continue;
      const advice = "Declare it under [vars]. A loop's number or a template's value goes into a command as {name}.";
      report.warn(place, `No variable of this formula sets $${name}, so it is empty unless it is passed.`, advice);
    }
  }

  /** Checks the values and returns them. Call it once all text has been filled. */
  conclude(top: Place, commands: string[]): Record<string, string> {
    const { report, given } = this.compilation;
    for (const [name, variable] of this.declared) {
      if (variable.required && this.#value(name) === undefined) this.#noteMissing(name, variable.place);
      if (variable.required && given.get(name) === "") {
        report.error(
          variable.place,
          `The variable "${name}" is required, and its value is empty.`,
          "Is a shell variable unset?",
        );
      }
      checkValue(name, variable, this.#value(name), this.compilation);
    }
    for (const [name, value] of given) {
      const problem = textProblem(value, LIMITS.instructionBytes);
      if (problem) {
        report.error(this.declared.get(name)?.place ?? top, `The value of "${name}" ${problem}.`, USE_A_FILE);
      }
      if (this.declared.has(name) || this.#used.has(name) || commands.some((run) => run.includes(variableName(name)))) {
        continue;
      }
      const advice = suggestionFor(name, this.declared.keys());
      report[advice ? "error" : "warn"](top, `--var ${name} names no variable of this formula.`, advice);
    }

    const names = [...new Set([...this.declared.keys(), ...given.keys()])].filter((name) => !this.isText(name));
    const byEnvName = new Map<string, string>();
    for (const name of commands.length > 0 ? names : []) {
      const other = byEnvName.get(variableName(name));
      if (other) {
        report.error(
          this.declared.get(name)?.place ?? top,
          `"${other}" and "${name}" would both reach commands as ${variableName(name)}.`,
          "Rename one.",
        );
      }
      byEnvName.set(variableName(name), name);
    }
    return Object.fromEntries(
      names.flatMap((name) => (this.#value(name) === undefined ? [] : [[name, this.#value(name) ?? ""]])),
    );
  }

  #value(name: string): string | undefined {
    if (this.purpose === "recognize") return undefined;
    const variable = this.declared.get(name);
    const value =
      this.copy?.outer.lookUp(name) ??
      this.compilation.given.get(name) ??
      variable?.default ??
      (variable?.required === false ? "" : undefined);
    // `check-all` treats an empty value as unknown, so that steps which depend on it are checked too.
    return this.purpose === "check-all" && value === "" ? undefined : value;
  }

  #valueOrReport(name: string, place: Place): string | undefined {
    const value = this.lookUp(name);
    if (value !== undefined || OTHER_TEMPLATES_WORDS.includes(name)) return value;
    // As in bd, a formula that declares no variables is taken to mean every placeholder.
    if (this.declared.has(name) || this.declared.size === 0) {
      this.#noteMissing(name, this.declared.get(name)?.place ?? place);
    }
    if (!this.declared.has(name)) {
      const outcome =
        this.declared.size === 0 ? "so a pour must pass it" : "and stays as it is written unless it is passed";
      this.compilation.report.warn(
        place,
        `{{${name}}} is not a declared variable, ${outcome}.`,
        this.#advice(name, place),
      );
    }
    return undefined;
  }

  #isKnown(name: string, place: Place): boolean {
    if (this.copy?.values.has(name)) {
      this.compilation.report.error(place, `{{${name}}} comes with each item, and this is decided at the pour.`);
      return false;
    }
    if (this.declared.has(name) || this.compilation.given.has(name) || this.#value(name) !== undefined) return true;
    this.compilation.report.error(place, `{{${name}}} is not a declared variable.`, this.#advice(name, place));
    return false;
  }

  #advice(name: string, place: Place): string {
    const known = this.#advised.get(name);
    if (known) return known;
    this.compilation.budget.spend("matches", this.declared.size, place);
    const meant = closest(name, this.declared.keys());
    const advice = meant ? `Did you mean {{${meant}}}?` : `Declare it under [vars.${name}].`;
    this.#advised.set(name, advice);
    return advice;
  }

  /** Spaces mark another tool's template, such as a GitHub workflow's. */
  #noteSpaces(whole: string, name: string, place: Place): undefined {
    if (this.declared.has(name) && !this.isText(name)) {
      this.compilation.report.warn(
        place,
        `${whole} has spaces, so it stays as it is written.`,
        `Did you mean {{${name}}}?`,
      );
    }
    return undefined;
  }

  #noteMissing(name: string, place: Place): void {
    if (this.missing.has(name)) return;
    this.missing.add(name);
    const about = excerpt(this.declared.get(name)?.description ?? "", 200);
    if (this.purpose === "pour") {
      this.compilation.report.error(
        place,
        `The variable "${name}" needs a value${about ? `: ${about}` : "."}`,
        `Pass --var ${name}=VALUE.`,
      );
    }
  }
}
