import * as z from "zod/mini";
import { reachable } from "../../core/model/graph.ts";
import { TIERS } from "../../core/settings/choice.ts";
import { FAR_REACHING } from "../../core/settings/rules.ts";
import { storedBytes } from "../../core/text/limits.ts";
import { excerpt } from "../../core/text/wording.ts";

// The shape of a planner's answer, and the rules that it must meet.

export const MOST_STEPS = 40;
const MOST_SPEC_BYTES = 7000;

const stepFields = {
  id: z.string(),
  title: z.string(),
  kind: z.enum(["agent", "study", "command", "gate"]),
  instructions: z.string(),
  needs: z.array(z.string()),
  files: z.array(z.string()),
  tier: z.enum(TIERS),
  review: z.enum(["auto", "fast", "panel"]),
  command: z.string(),
  irreversible: z.boolean(),
  for_each: z.string(),
  until: z.string(),
};
const planFields = {
  name: z.string(),
  summary: z.string(),
  question: z.string(),
  size: z.enum(["small", "large"]),
  spec: z.string(),
  acceptance: z.array(z.string()),
  setup: z.string(),
  checks: z.array(z.strictObject({ name: z.string(), run: z.string() })),
};

/** Every key is required, since some models' structured output allows nothing else. */
export function proposalJsonSchema(): string {
  const { $schema: _, ...schema } = z.toJSONSchema(
    z.strictObject({ ...planFields, steps: z.array(z.strictObject(stepFields)) }),
  );
  return JSON.stringify(schema);
}

/** An agent without structured output may omit keys. Unknown keys are refused, since one may be a misspelt `needs`. */
const proposalSchema = z.extend(z.partial(z.strictObject(planFields)), {
  steps: z.array(z.extend(z.partial(z.strictObject(stepFields)), { id: stepFields.id, title: stepFields.title })),
});
export type Proposal = z.infer<typeof proposalSchema>;
export type ProposedStep = Proposal["steps"][number];

const withOptions = (command: string): string => command.replaceAll(" ", "\\s+(?:\\S+\\s+){0,4}?");
/** Catches irreversible commands that the planner did not mark. It cannot see into a script. */
const IRREVERSIBLE = new RegExp(
  [
    `\\b(?:${[...Object.values(FAR_REACHING).flat(), "gh pr create", "terraform apply", "terraform destroy", "kubectl apply", "kubectl delete"].map(withOptions).join("|")})(?![\\w-])`,
    "(?:^|[\\s/:])(?:deploy|publish|release)(?:\\.sh)?(?![\\w./-])",
    "\\|\\s*(?:ba|z)?sh\\b",
    "\\bfind\\s+[/~$].*-delete|\\bcd\\s+(?:[/~]|\\.\\.).*\\brm\\b|CONVOY_WORKSPACE",
    "\\brm\\s+(?:-\\S+\\s+)*[\"']?(?:[/~$]|\\.\\.)",
  ].join("|"),
);

/** The spec as it is saved. A small request has none. */
export function specOf({ size, spec = "", acceptance = [] }: Proposal): string | undefined {
  const criteria = acceptance.filter((line) => line.trim()).map((line) => `- ${line.trim()}`);
  return size === "large"
    ? `# Spec\n\n${spec.trim()}\n\n## Acceptance criteria of the whole\n\n${criteria.join("\n")}\n`
    : undefined;
}

export function readProposal(answer: unknown): { proposal?: Proposal; problems: string[] } {
  const { data: proposal, error } = proposalSchema.safeParse(answer);
  if (!proposal) return { problems: error.issues.map(describe) };
  const { steps, checks = [], setup = "" } = proposal;
  const problems = [
    !steps.some(({ kind }) => kind !== "gate") && "It has no step that does anything.",
    proposal.size === "large" &&
      !(proposal.spec?.trim() && proposal.acceptance?.some((line) => line.trim())) &&
      "A large request needs a spec and acceptance criteria.",
    storedBytes(specOf(proposal) ?? "") > MOST_SPEC_BYTES &&
      `Its spec and criteria may take ${MOST_SPEC_BYTES} bytes. Shorten them.`,
    steps.length > MOST_STEPS && `It has ${steps.length} steps, and may have ${MOST_STEPS}.`,
    ...steps
      .slice(0, MOST_STEPS)
      .flatMap((step) => faultsOf(step, steps.slice(0, MOST_STEPS)).map((fault) => `The step "${step.id}" ${fault}`)),
    ...[setup, ...checks.map(({ run }) => run)].map(
      (command) =>
        IRREVERSIBLE.test(command) &&
        `"${excerpt(command)}" would run before any gate, and may not be undone. It can be no setup or check.`,
    ),
  ];
  return { proposal, problems: problems.flatMap((problem) => problem || []) };
}

function describe(issue: z.core.$ZodIssue): string {
  const where = issue.path.join(".") || "The plan";
  if (issue.code === "unrecognized_keys") return `${where} has keys that a plan does not: ${issue.keys.join(", ")}.`;
  if (issue.code === "invalid_value") return `${where} must be one of ${issue.values.join(", ")}.`;
  return issue.code === "invalid_type"
    ? `${where} must be there, as a JSON ${issue.expected}.`
    : `${where} is not valid.`;
}

export const isIrreversible = ({ kind, irreversible, command = "" }: ProposedStep): boolean =>
  kind !== "gate" && (irreversible === true || IRREVERSIBLE.test(command));

function faultsOf(step: ProposedStep, all: ProposedStep[]): string[] {
  const { id, kind = "agent", instructions = "", needs = [], files = [], command = "" } = step;
  const before = (each: ProposedStep): Set<ProposedStep> =>
    reachable([each], (later) => all.filter((other) => later.needs?.includes(other.id)));
  const gates = all.filter((other) => other.kind === "gate" && needs.includes(other.id));
  const approved = new Set(gates.flatMap((gate) => [...before(gate)]));
  const unapproved = all.filter(
    (other) => (other.kind ?? "agent") === "agent" && !approved.has(other) && !before(other).has(step),
  );
  const faults = [
    !/^[A-Za-z0-9][\w-]{0,59}$/.test(id) && "needs an id of up to 60 letters, digits and dashes.",
    kind !== "command" && instructions.trim() === "" && "has no instructions.",
    kind === "agent" && files.length === 0 && 'lists no files. If it changes none, its kind is "study".',
    (kind === "command") !== (command.trim() !== "") && 'must have a command if its kind is "command", and only then.',
    step.for_each &&
      !all.some((other) => other.id === step.for_each && other.kind !== "gate" && needs.includes(other.id)) &&
      "must have its for_each among its needs, and that cannot be a gate.",
    step.until && kind !== "agent" && 'can have an until only if its kind is "agent".',
    step.until && isIrreversible(step) && "cannot be undone, so it cannot be repeated by an until.",
    isIrreversible(step) && gates.length === 0 && "cannot be undone, so its needs must include a gate.",
    isIrreversible(step) &&
      gates.length > 0 &&
      unapproved.length > 0 &&
      `cannot be undone, so its gate must come after the work of ${unapproved.map((other) => other.id).join(", ")}.`,
  ];
  return faults.flatMap((fault) => fault || []);
}
