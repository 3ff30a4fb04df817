import * as z from "zod/mini";

// The plain fields of each table of a formula. A schema's message says what the value must be.

const about = <S extends z.ZodMiniType>(schema: S, description: string): S => schema.check(z.describe(description));
const text = (description: string) => about(z.string("text"), description);
const texts = (description: string) => about(z.array(z.string("a list of text"), "a list of text"), description);
const flag = (description: string) => about(z.boolean("true or false"), description);
const table = (description: string) => about(z.record(z.string(), z.unknown(), "a table"), description);
const values = (description: string) =>
  about(z.record(z.string(), z.string("a table of text"), "a table of text"), description);
const unused = about(z.unknown(), "Accepted for bd's or Gas City's sake. It has no effect.");
const A_PRIORITY = "a number from 0 (first) to 4";

export const FORMULA_FIELDS = {
  $schema: text("The JSON Schema, for editors."),
  formula: text("The formula's name."),
  description: text("What the convoy is for."),
  description_file: text("A file that is added to the description, relative to the formula."),
  version: unused,
  type: text("workflow (the default), expansion, aspect or convoy."),
  extends: texts("Formulas whose variables and steps come first."),
  phase: text("liquid or vapor. convoy stores both."),
  pour: unused,
  pointcuts: unused,
  source: unused,
  ...{ contract: unused, requires: unused, catalog: unused, metadata: unused, internal: unused, mode: unused },
  ...{ target_required: unused, single_lane: unused, sling_container_mode: unused },
};

export const VARIABLE_FIELDS = {
  description: text("What to pass."),
  default: text("The value when none is passed."),
  required: flag("Whether the pour fails without it."),
  enum: texts("The values allowed."),
  pattern: text("A regular expression (RE2) that the value must match."),
  type: text("A note for readers. Values are always text."),
};

export const STEP_FIELDS = {
  id: text("The step's key."),
  title: text("One line, of up to 500 characters."),
  description: text("The instructions, or a gate's question."),
  description_file: text("A file that holds the instructions, relative to the formula."),
  acceptance: about(
    z.union([z.string(), z.array(z.string())], "text"),
    "What done means. It is added to the instructions.",
  ),
  notes: text("Further text for whoever does it."),
  type: text('"human" makes it a gate. Otherwise task, bug, feature or chore.'),
  priority: about(
    z.int(A_PRIORITY).check(z.gte(0, A_PRIORITY), z.lte(4, A_PRIORITY)),
    "Among ready steps, lower goes first. The default is 2.",
  ),
  labels: texts('Labels. "human" makes it a gate, and pour --skip takes any.'),
  assignee: text("Advice on who should do it. It is no claim."),
  metadata: table("Kept on the issue."),
  needs: texts("Steps that must close first. Their results are this step's inputs."),
  depends_on: texts("The same as needs."),
  waits_for: text("all-children, any-children or children-of(STEP)."),
  condition: text("{{v}}, !{{v}}, {{v}} == x or {{v}} != x. If it is false the step is left out."),
  parent: text("The step that this one is a child of."),
  expand: text("An expansion formula whose template takes this step's place."),
  expand_vars: values("Values for that template."),
};

export const GATE_FIELDS = {
  type: text("human, timer, gh:run, gh:pr or bead. A person answers any other."),
  id: text("The workflow, run, pull request or issue to wait for."),
  await_id: text("The same as id."),
  timeout: text("A timer's length, or how long GitHub may take: 90s, 5m, 1h30m, 2d."),
  description: text("The question, shown before the step's own text."),
  condition: text("Shown to the person who answers. convoy does not evaluate it."),
};

export const LOOP_FIELDS = {
  count: about(z.union([z.int(), z.string()], "a whole number"), "How many rounds."),
  range: text("FIRST..LAST, each a sum that may use {variables}."),
  var: text("The name under which {name} gives the round's number."),
  until: text("What must hold after a round. A person answers what convoy cannot evaluate."),
  max: about(z.int("a whole number"), "The most rounds, with until."),
};

const A_COUNT = "a whole number, 1 or more";
const most = (description: string) => about(z.int(A_COUNT).check(z.gte(1, A_COUNT)), description);
const oneOf = <const T extends string>(words: [T, ...T[]], description: string) =>
  about(z.enum(words, words.map((word) => `"${word}"`).join(" or ")), description);

export const CHECK_FIELDS = { max_attempts: most("The most rounds, the first included.") };
export const SCRIPT_FIELDS = {
  mode: oneOf(["exec"], "The check is a script."),
  path: text("The script, which exits with 0 to pass the round."),
  timeout: text("How long it may take."),
};
export const RETRY_FIELDS = {
  max_attempts: most("The same as convoy.attempts."),
  on_exhausted: oneOf(["hard_fail", "soft_fail"], "soft_fail is the same as convoy.may_fail."),
};
export const DRAIN_FIELDS = {
  formula: text("The formula that each issue is taken through."),
  context: oneOf(["separate", "shared"], "With shared, the issues are worked one after another."),
  max_units: most("The same as convoy.max_items."),
  ...{ on_item_failure: unused, member_access: unused, continuation_group: unused, item: unused },
};
export const ON_COMPLETE_FIELDS = {
  for_each: text("Where the step's JSON result has its list, as in output.items."),
  bond: text("The formula that is run for each item."),
  vars: values("Its variables, which may use {item}, {item.NAME} and {index}."),
  sequential: flag("Whether the items are worked one after another."),
  parallel: unused,
};

export const COMPOSE_FIELDS = {
  aspects: texts("Aspect formulas whose advice applies."),
  bond_points: unused,
  hooks: unused,
};
export const EXPAND_FIELDS = {
  target: text("The step to replace."),
  with: text("An expansion formula."),
  vars: values("Values for its template."),
};
export const MAP_FIELDS = { select: text("A glob over step ids."), with: EXPAND_FIELDS.with, vars: EXPAND_FIELDS.vars };
export const BRANCH_FIELDS = {
  from: text("The step before."),
  steps: texts("The steps side by side."),
  join: text("The step after."),
};
export const GATE_RULE_FIELDS = { before: text("A step."), condition: text("Kept as a label, and not evaluated.") };
export const ADVICE_FIELDS = { target: text("A glob over step ids.") };
