import * as z from "zod/mini";
import { freeName } from "../../core/text/wording.ts";
import { type Place, within } from "../syntax/problems.ts";
import { itemsOf } from "../syntax/table.ts";
import {
  ANYTHING,
  at,
  COUNT,
  headingOf,
  PERMISSION_MODE,
  permissionOf,
  SWITCH,
  stemOf,
  TEXT,
  TEXTS,
  type Translation,
  type Translator,
  wordOf,
} from "./translation.ts";

// series.toml: PRs that Claude Code does one at a time, each under the same governance, onto one branch.

const TIERS = { weak: "economy", mid: "standard", strong: "premium", frontier: "premium" };
const CHOICE = { model: TEXT, tier: wordOf("weak", "mid", "strong", "frontier"), effort: TEXT };
const AN_AMOUNT = "an amount in US dollars, above 0";
const DOLLARS = z.pipe(z.coerce.number(AN_AMOUNT), z.number().check(z.positive(AN_AMOUNT)));
const NO_REVIEW = 'That tool runs no review either. For one, import the file and add review = "fast".';
/** Claude Code allows these tools without asking. */
const READING_TOOLS = ["Read", "Grep", "Glob"];

const modelOf = ({ model, tier }: { model?: string; tier?: keyof typeof TIERS }): string | undefined =>
  model ?? (tier && TIERS[tier]);

export const fromSeries: Translator = (raw, top, translation) => {
  const nested = ["series", "branches", "paths", "governance", "review", "checks", "prs"] as const;
  const { values, placeOf } = translation.read(raw, top, { name: "a series", fields: {}, nested });
  const section = <S extends Record<string, z.ZodMiniType>>(key: (typeof nested)[number], fields: S, dropped = {}) =>
    translation.read(values[key], placeOf(key), { name: `[${key}]`, fields, dropped, cosmetic: ["version"] });
  const series = section("series", { id: TEXT, version: ANYTHING });
  const prs = readPrs(values.prs, placeOf("prs"), translation);
  const checks = readChecks(values.checks, placeOf("checks"), prs, translation);
  const name = { formula: series.from("id") ?? stemOf(top) };
  const definitions = at(
    placeOf("checks"),
    checks.map(({ definition }) => definition),
  );
  if (Object.keys(values).every((key) => key === "series" || key === "checks"))
    return { ...name, convoy: { checks: definitions } };
  if (prs.length === 0) translation.report.giveUp(placeOf("prs"), "This series has no [[prs]].");

  const branches = section("branches", { base: TEXT, integration: TEXT });
  const paths = section(
    "paths",
    { prompts: TEXT },
    { outputs: "convoy report and convoy logs have what a run spent and did." },
  );
  const review = section("review", { max_fix_attempts: COUNT }, { blocking: NO_REVIEW });
  const fixes = review.values.max_fix_attempts ?? 0;
  const { settings, readonly } = readGovernance(values.governance, placeOf("governance"), fixes, translation);
  const steps = inOrder(prs).map((pr, index, all) => {
    const { id, prompt, phase, depends_on = [] } = pr.values;
    const description =
      prompt === undefined ? undefined : readPrompt(paths.values.prompts, prompt, pr.placeOf("prompt"), translation);
    if (prompt === undefined) translation.report.error(pr.place, "This PR has no prompt.");
    const gating = checks.filter(({ phases }) => phases.length === 0 || phases.includes(phase ?? ""));
    return at(pr.place, {
      id: pr.from("id"),
      title: headingOf(description) ?? id,
      // PRs run one at a time, so each also needs the PR before it.
      needs: at(pr.placeOf("depends_on"), [...new Set([...depends_on, all[index - 1]?.values.id])]),
      labels: [phase && `phase:${phase}`],
      convoy: {
        model: modelOf(pr.values),
        effort: pr.from("effort"),
        readonly,
        checks: gating.map((check) => check.name),
      },
      description: at(pr.placeOf("prompt"), description),
    });
  });
  const where = { isolation: "worktree", base: branches.from("base"), branch: branches.from("integration") };
  return { ...name, convoy: { ...where, ...settings, attempts: fixes + 1, checks: definitions }, steps };
};

function readPrs(raw: unknown, place: Place, translation: Translation) {
  const rules = {
    name: "a PR",
    fields: { id: TEXT, prompt: TEXT, phase: TEXT, depends_on: TEXTS, ...CHOICE },
    dropped: { branch: "Each PR becomes one commit on the integration branch." },
  };
  const items = itemsOf(raw, place, translation.report);
  translation.compilation.budget.require("files", items.length, place);
  return items.map(([item, where]) => ({ place: where, ...translation.read(item, where, rules) }));
}
type Pr = ReturnType<typeof readPrs>[number];

/** Repeatedly takes the first PR whose needs are met. PRs in a cycle keep their order, for the compiler to report. */
function inOrder(prs: Pr[]): Pr[] {
  const left = [...prs];
  const open = new Set(prs.map(({ values }) => values.id));
  return prs.flatMap(() => {
    const ready = left.findIndex(({ values }) => !values.depends_on?.some((id) => open.has(id)));
    const next = left.splice(Math.max(0, ready), 1);
    open.delete(next[0]?.values.id);
    return next;
  });
}

/** A relative folder is looked for beside the file, and then where convoy was started. */
function readPrompt(folder = ".", prompt: string, place: Place, translation: Translation): string | undefined {
  const { loader } = translation.compilation;
  const path = prompt.startsWith("/") ? prompt : `${folder.replace(/[\\/]+$/, "")}/${prompt}`;
  const isHere = loader.names(folder, place.document.file).length === 0 && loader.names(folder, "here").length > 0;
  return translation.text(path, place, isHere ? "here" : undefined);
}

function readChecks(raw: unknown, place: Place, prs: Pr[], translation: Translation) {
  const { report } = translation;
  const fields = {
    name: TEXT,
    run: TEXT,
    blocking: SWITCH,
    independent: SWITCH,
    asset: TEXT,
    repair_hint: TEXT,
    phases: TEXTS,
  };
  const tags = new Set(prs.map(({ values }) => values.phase));
  const taken = new Set<string>();
  return itemsOf(raw, place, report).map(([item, where]) => {
    const { values, placeOf, from } = translation.read(item, where, {
      name: "a check",
      fields,
      cosmetic: ["repair_hint"],
    });
    const { blocking, independent, asset, repair_hint: hint, phases = [] } = values;
    const stray = phases.findIndex((phase) => !tags.has(phase));
    if (stray >= 0 && prs.length === 0)
      translation.drop(
        placeOf("phases"),
        "phases",
        "With no PRs, convoy check runs all checks, or those that you name.",
      );
    else if (stray >= 0) report.error(within(placeOf("phases"), stray), `No PR has the phase "${phases[stray]}".`);
    if (independent && !asset && blocking !== false)
      report.error(placeOf("independent"), "An independent check needs an asset, outside the workspace.");
    if (asset && !independent) translation.drop(placeOf("asset"), "asset", "It counts only for an independent check.");
    if (hint && hint.length > 500) report.warn(placeOf("repair_hint"), '"repair_hint" is cut to 500 characters.');

    const isValidName = /^\w[\w.: -]{0,39}$/.test(values.name ?? "") && !taken.has(values.name ?? "");
    const name = isValidName ? (values.name ?? "") : freeName(values.name ?? "check", taken, 36);
    taken.add(name);
    const definition = at(where, {
      ...{ name, run: from("run"), blocking: blocking === false ? false : undefined },
      ...(independent && asset && { independent, asset: from("asset") }),
      repair_hint: hint?.slice(0, 500).replace(/[\ud800-\udbff]$/, ""),
    });
    return { name, phases, definition };
  });
}

/** The first attempt has the implementation's budget, and each later one a fix's. */
function readGovernance(raw: unknown, place: Place, fixes: number, translation: Translation) {
  const fields = { ...CHOICE, permission_mode: PERMISSION_MODE, timeout_seconds: COUNT };
  const { values, placeOf, from } = translation.read(raw, place, {
    name: "[governance]",
    fields,
    nested: ["budgets", "tools"],
  });
  const byRole = <T extends z.ZodMiniType>(key: "budgets" | "tools", field: T) =>
    translation.read(values[key], placeOf(key), {
      name: `[governance.${key}]`,
      fields: { implementation: field, fix: field },
      dropped: { review: NO_REVIEW },
    });
  const budgets = byRole("budgets", DOLLARS).values;
  const { implementation: first = budgets.fix, fix: later = first } = budgets;
  const total = first && later && Math.round((first + fixes * later) * 1e6) / 1e6;

  const tools = byRole("tools", TEXTS);
  const acting = (list?: string[]) => list?.filter((tool) => !READING_TOOLS.includes(tool));
  const [own, forFix] = [acting(tools.values.implementation), fixes > 0 ? acting(tools.values.fix) : undefined];
  const lacks = (list: string[], tool: string): boolean =>
    !list.includes(tool) && !list.includes(tool.replace(/\(.*/, ""));
  if (forFix && (own?.some((tool) => lacks(forFix, tool)) ?? true))
    translation.dropLimit(tools.placeOf("fix"), "fix", "a step has the implementation's tools for all its attempts");
  else if (own && forFix?.some((tool) => lacks(own, tool)))
    translation.drop(tools.placeOf("fix"), "fix", "A fix has only the implementation's tools.");

  const mode = values.permission_mode;
  const settings = {
    agent: "claude",
    model: modelOf(values),
    effort: from("effort"),
    permission: permissionOf(mode),
    tools: at(tools.placeOf("implementation"), own),
    timeout: from("timeout_seconds"),
    attempt_budget: first && [first, later],
    step_budget: total,
  };
  return { settings, readonly: mode === "plan" || undefined };
}
