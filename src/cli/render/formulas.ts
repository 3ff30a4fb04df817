import type { Preview, PreviewStep } from "../../core/answers/preview.ts";
import { inverted } from "../../core/model/graph.ts";
import { definitionsIn, rightsIn } from "../../core/settings/settings.ts";
import { formatDuration } from "../../core/text/duration.ts";
import { count, excerpt, someOf } from "../../core/text/wording.ts";
import type { VariableInfo } from "../../formula/compile.ts";
import { formatProblem } from "../../formula/syntax/problems.ts";
import type { ListedFormula, Validation } from "../../operations/convoys/formulas.ts";
import { lines, oneLine, quote, style, widthOf } from "../../present/style.ts";
import { settingLines } from "./setup.ts";

export function renderValidation({ formulas }: Validation): string {
  const one = ({ ok, file, steps, problems, variables }: Validation["formulas"][number]): string => {
    const errors = problems.filter(({ severity }) => severity === "error").length;
    const required = variables.filter((variable) => variable.required).map(({ name }) => name);
    const facts = [
      steps !== undefined && count(steps, "step"),
      errors > 0 && count(errors, "error"),
      problems.length > errors && count(problems.length - errors, "warning"),
      errors === 0 && required.length > 0 && `a pour needs --var for ${required.join(", ")}`,
    ];
    return lines(
      ...problems.map(formatProblem),
      `${ok ? style.green("✓") : style.red("✗")} ${file}: ${facts.filter(Boolean).join(", ")}`,
    );
  };
  return lines(...formulas.map(one));
}

function describeVariable({ name, required, default: fallback, enum: allowed, description }: VariableInfo): string {
  const value = allowed?.length ? allowed.join("|") : "…";
  const need = required ? "required" : fallback ? `default: ${excerpt(fallback, 40)}` : "optional";
  return oneLine(`--var ${name}=${value} (${need})${description ? `  ${style.dim(excerpt(description))}` : ""}`);
}

export function renderFormulas({ formulas }: { formulas: ListedFormula[] }): string {
  const one = ({ name, origin, file, description, steps, errors, variables, shadows }: ListedFormula): string =>
    lines(
      `${style.bold(oneLine(name))}  ${style.dim([origin === "built-in" ? origin : `${origin}: ${file}`, ...(steps === undefined ? [] : [count(steps, "step")])].join(", "))}`,
      description.trim() !== "" && `  ${excerpt(description, 110)}`,
      errors > 0 && `  ${style.red(`${count(errors, "error")}: convoy validate ${oneLine(name)}`)}`,
      ...variables.map((variable) => `  ${describeVariable(variable)}`),
      ...shadows.map((hidden) => `  ${style.yellow("shadows")} ${hidden}`),
    );
  return formulas.map(one).join("\n\n");
}

export function renderPreview({ title, steps, vars, settings }: Preview): string {
  const work = steps.filter(({ kind }) => kind !== "group");
  const inStage = inverted(work, ({ stage }) => [stage]);
  const stages = [...new Set(work.map(({ stage }) => stage))].sort((a, b) => a - b);
  const width = widthOf(work.map(({ key }) => key));
  const row = (step: PreviewStep, index: number): string => {
    const number = index === 0 ? `${step.stage}.` : "";
    const text = [
      oneLine(step.key).padEnd(width),
      oneLine(step.title),
      ...remarks(step).map((remark) => style.dim(oneLine(remark))),
    ].join("  ");
    return lines(`${number.padStart(String(stages.length).length + 1)} ${text}`, step.run && quote(step.run, "     "));
  };
  const widest = stages.reduce((most, stage) => Math.max(most, inStage(stage).length), 0);
  const of = (kind: PreviewStep["kind"]): number => work.filter((step) => step.kind === kind).length;
  return lines(
    `${style.bold(oneLine(title))}: ${count(work.length, "step")}${work.length < steps.length ? ` and ${count(steps.length - work.length, "group")}` : ""} in ${count(stages.length, "stage")}, up to ${widest} side by side, ${count(of("human"), "gate")}, ${count(of("command"), "command")}`,
    ...Object.entries(vars).map(([name, value]) => style.dim(`  ${name} = ${excerpt(JSON.stringify(value), 100)}`)),
    "",
    ...stages.flatMap((stage) => inStage(stage).map(row)),
    "",
    settings.isolation === "worktree" &&
      `Each step gets a worktree, and the work lands on ${settings.branch ?? "a new branch"}.`,
    settings.remote && `Each commit is pushed to ${settings.remote}.`,
    ...[{ ...rightsIn(settings), key: "every step" }, ...steps].flatMap((step) => {
      const rights = settingLines(rightsIn(step));
      return rights.length > 0 ? `The rights of ${oneLine(step.key)}:\n${quote(rights.join("\n"))}` : [];
    }),
    settings.setup && `In each worktree, first:\n${quote(settings.setup)}`,
    settings.teardown && `In each worktree, last:\n${quote(settings.teardown)}`,
    ...definitionsIn(settings).map(({ name, run }) => `The check ${name}:\n${quote(run)}`),
    settings.land &&
      (settings.land === "pr"
        ? "Its branch is then pushed, for a pull request."
        : "Its branch then lands on its base."),
    "This was a dry run. Nothing was written.",
  );
}

function remarks({
  kind,
  needs,
  waitsFor,
  await: awaited,
  rework,
  checks,
  review,
  readonly,
  forEach,
  rounds,
}: PreviewStep): string[] {
  const length = awaited?.timeoutMs ? ` ${formatDuration(awaited.timeoutMs)}` : "";
  const notes = [
    kind === "human" && `[gate${rework ? `, sends back to ${rework}` : ""}]`,
    kind === "external" && `[${`${awaited?.type} ${awaited?.id}`.trim()}${length}]`,
    kind === "command" && "[command]",
    forEach && `[for each item of ${forEach}]`,
    rounds !== undefined && `[repeats ${rework}, up to ${count(rounds, "round")}]`,
    checks && `[checks: ${checks.join(", ")}]`,
    review && `[review: ${review}]`,
    readonly && "[read-only]",
    needs.length > 0 && `← ${someOf(needs)}`,
    waitsFor && `← ${waitsFor.any ? "any child" : "the children"} of ${waitsFor.spawner}`,
  ];
  return notes.flatMap((note) => note || []);
}
