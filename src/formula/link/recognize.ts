import type { Bead, Snapshot } from "../../core/model/bead.ts";
import { inverted } from "../../core/model/graph.ts";
import type { Plan, PlannedStep } from "../../core/model/plan.ts";
import type { Recognition } from "../../core/pending/pending-writes.ts";
import { mergeSettings } from "../../core/settings/settings.ts";
import { unlessEmpty } from "../../core/text/values.ts";
import type { Outline } from "./outline.ts";

/** The settings without which a step could pass, or do, what its formula would not let it. */
const GUARDS = [
  "checks",
  "review",
  "run",
  "readonly",
  "files",
  "deny",
  "tools",
  "step_budget",
  "convoy_budget",
  "for_each",
  "until",
] as const;
const PLACEHOLDER = /\{\{[^{}]*\}\}/;
/** The keys go on the root, which must stay under bd's 64 KB. */
const MOST_KEY_BYTES = 20_000;

/**
 * Matches the steps that bd poured to a formula whose variables are still placeholders. bd keeps neither keys nor
 * order, so only the text can tell. Undefined if a step is left over: then it is another formula, or one since edited.
 */
export function recognize({ steps }: Snapshot, plan: Plan): Recognition | undefined {
  const withTitle = inverted(plan.steps, ({ title }) => [title]);
  const patterns = plan.steps.filter(({ title }) => PLACEHOLDER.test(title));
  const keys = new Map<PlannedStep, string[]>();
  const humans: string[] = [];
  const gates = inverted(plan.steps, ({ key, await: awaited }) =>
    awaited ? [key.slice(key.lastIndexOf("gate-"))] : [],
  );

  // Children added after the pour have numbered ids, and are not part of the formula.
  for (const bead of steps.filter(({ id }) => !/\.\d+$/.test(id))) {
    if (bead.await) {
      const [gate] = gates(bead.description.replace("Async gate for step ", "gate-"));
      if (gate) keys.set(gate, [bead.id]);
      continue;
    }
    const matches = narrowed(bead, withTitle(bead.title).length > 0 ? withTitle(bead.title) : patterns);
    if (!matches[0]) return undefined;
    // Where the text cannot tell two steps apart, asking a person is the safe mistake.
    if (matches.some(({ human }) => human)) humans.push(bead.id);
    if (matches.length === 1) keys.set(matches[0], [...(keys.get(matches[0]) ?? []), bead.id]);
  }

  const pairs = plan.steps.flatMap((step): [string, string][] => {
    const [id, ...others] = keys.get(step) ?? [];
    return id === undefined || others.length > 0 ? [] : [[id, step.key]];
  });
  const dropped = GUARDS.filter((key) => [plan, ...plan.steps].some(({ settings }) => settings[key]));
  const kept = JSON.stringify(pairs).length <= MOST_KEY_BYTES ? pairs : [];
  return { formula: plan.formula, keys: kept, humans, dropped: unlessEmpty(dropped) };
}

/** bd adds no step for its tables, so each is only noted as the guard that it stands for. */
export function asBdPours(steps: PlannedStep[], { byName }: Outline): PlannedStep[] {
  return steps.map((step) => {
    const { check, each } = byName.get(step.key)?.draft ?? {};
    const isRepeated = check ?? step.labels.find((label) => label.startsWith("loop:"));
    return {
      ...step,
      settings: mergeSettings(step.settings, { until: isRepeated ? {} : undefined, for_each: each?.formula.name }),
    };
  });
}

/** Narrows the candidates by title, then by description, then to those with the most literal text in the title. */
function narrowed(bead: Bead, candidates: readonly PlannedStep[]): PlannedStep[] {
  const byTitle = candidates.filter(({ title }) => fits(title, bead.title));
  const byBoth = byTitle.filter(({ description }) => fits(description, bead.description));
  const matches = byBoth.length > 0 ? byBoth : byTitle;
  const fixedLength = ({ title }: PlannedStep): number => title.split(PLACEHOLDER).join("").length;
  const most = Math.max(...matches.map(fixedLength));
  return matches.filter((step) => fixedLength(step) === most);
}

function fits(template: string, text: string): boolean {
  const [first = "", ...rest] = template.split(PLACEHOLDER);
  const last = rest.pop();
  if (last === undefined) return text === first;
  let at = text.startsWith(first) ? first.length : -1;
  for (const part of rest) {
    const found = at < 0 ? -1 : text.indexOf(part, at);
    at = found < 0 ? -1 : found + part.length;
  }
  return at >= 0 && text.length - last.length >= at && text.endsWith(last);
}
