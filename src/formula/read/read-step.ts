import { joinProse } from "../../core/text/markdown.ts";
import { closest } from "../../core/text/wording.ts";
import { type Place, within } from "../syntax/problems.ts";
import { itemsOf, readTable, sameAdvice } from "../syntax/table.ts";
import { attemptLoad, type Compilation } from "./compilation.ts";
import { blankDraft, type Draft, type GateTable, isHumanWord, type Loop, type Ref, ref, toKey } from "./draft.ts";
import { CONTROL_TABLES, readControl } from "./read-control.ts";
import { readSettings } from "./read-settings.ts";
import { GATE_FIELDS, LOOP_FIELDS, STEP_FIELDS } from "./schema.ts";

/** In TOML, a key below `[steps.gate]` belongs to the gate, however it is indented. */
export const STRAYED_FROM_STEP = sameAdvice(
  ["needs", "depends_on", "waits_for", "convoy"],
  "It belongs to a step. In TOML, move it up, right below that step's [[steps]] line.",
);

const STEP_RULES = {
  name: "a step",
  fields: STEP_FIELDS,
  nested: ["children", "gate", "loop", "convoy", ...CONTROL_TABLES] as const,
  aliases: { acceptance_criteria: "acceptance" },
  critical: [
    "id",
    "needs",
    "depends_on",
    "waits_for",
    "condition",
    "children",
    "parent",
    "gate",
    "loop",
    "expand",
    "type",
    "convoy",
    ...CONTROL_TABLES,
  ],
  mistaken: {
    ...sameAdvice(
      ["after", "requires", "deps", "depends", "dependencies", "blocked_by", "prerequisites"],
      'Did you mean "needs"?',
    ),
    ...sameAdvice(["blocks", "before"], 'Put "needs" on the later step instead.'),
    ...sameAdvice(["human", "approval", "requires_approval", "manual"], 'Write type = "human".'),
    ...sameAdvice(["if", "when"], 'Did you mean "condition"?'),
    steps: 'Did you mean "children"?',
    ...sameAdvice(
      ["rework", "max_rework", "checks", "readonly", "fan_out", "for_each", "until", "sequential", "max_items"],
      "It is convoy's own setting: put convoy. before it.",
    ),
  },
  unsupported: {
    timeout: "For a limit on its command, write convoy.timeout.",
    ...sameAdvice(["run", "command"], "This is an agent step. For a command step, write convoy.run."),
  },
};

export function readSteps(raw: unknown, place: Place, compilation: Compilation, depth = 1): Draft[] {
  const items = itemsOf(raw, place, compilation.report);
  if (items.length > 0) compilation.budget.requireDepth(depth, place);
  compilation.budget.spend("drafts", items.length, place);
  return items.flatMap(([item, where]) => readStep(item, where, compilation, depth) ?? []);
}

function readStep(raw: unknown, place: Place, compilation: Compilation, depth: number): Draft | undefined {
  const { report } = compilation;
  const { values, placeOf } = readTable(raw, place, STEP_RULES, report);
  const refs = (key: "needs" | "depends_on"): Ref[] => {
    compilation.budget.spend("links", values[key]?.length ?? 0, place);
    return values[key]?.map((name, index) => ref(name, within(placeOf(key), index))) ?? [];
  };
  const needs = [...refs("needs"), ...refs("depends_on")];

  const draft = blankDraft(toKey(values.id ?? ""), place, {
    title: values.title?.trim() ?? "",
    description: values.description ?? "",
    notes: values.notes ?? "",
    type: values.type ?? "task",
    priority: values.priority ?? 2,
    labels: values.labels ?? [],
    assignee: values.assignee || undefined,
    metadata: values.metadata ?? {},
    needs,
    waitsFor: values.waits_for ? readWaitsFor(values.waits_for, needs, placeOf("waits_for"), compilation) : undefined,
    condition: values.condition?.trim() || undefined,
    gate: values.gate === undefined ? undefined : readGate(values.gate, placeOf("gate"), compilation),
    loop: values.loop === undefined ? undefined : readLoop(values.loop, placeOf("loop"), compilation, depth),
    children: readSteps(values.children, placeOf("children"), compilation, depth + 1),
    settings: readSettings(values.convoy, placeOf("convoy"), "step", report),
    stated: Object.keys(values),
  });
  if (values.expand) {
    draft.expand = {
      template: ref(values.expand, placeOf("expand")),
      vars: new Map(Object.entries(values.expand_vars ?? {})),
    };
  }
  if (values.parent) {
    draft.parent = ref(values.parent, placeOf("parent"));
    report.warn(
      placeOf("parent"),
      `"parent" is taken to put this step among the children of "${draft.parent.name}". bd ignores it.`,
    );
  }
  if (values.description_file) {
    addDescriptionFile(draft, values.description_file, placeOf("description_file"), compilation);
  }
  if (values.acceptance?.length) {
    const criteria =
      typeof values.acceptance === "string"
        ? ` ${values.acceptance}`
        : values.acceptance.map((line) => `\n- ${line}`).join("");
    draft.description = joinProse(draft.description, `Acceptance:${criteria}`);
    report.warn(placeOf("acceptance"), '"acceptance" is added to the instructions. bd ignores it.');
  }
  readControl(draft, values, placeOf, compilation);
  readType(draft, placeOf("type"), compilation);
  checkMetadata(draft, placeOf("metadata"), compilation);
  if (draft.loop && draft.expand) {
    report.error(place, "A step cannot both loop and expand.", 'Put "expand" on a step of the loop\'s body.');
  }

  if (draft.id !== "") return draft;
  report.error(place, "This step has no id.", 'Give it one, such as id = "build".');
  return undefined;
}

export function textOfFile(path: string, place: Place, compilation: Compilation): string | undefined {
  const text = attemptLoad(compilation, place, () => compilation.loader.text(path, place.document.file));
  if (text !== undefined) compilation.budget.spend("sourceBytes", text.length, place);
  return text;
}

function addDescriptionFile(draft: Draft, path: string, place: Place, compilation: Compilation): void {
  const text = textOfFile(path, place, compilation);
  if (text === undefined) return;
  draft.description = joinProse(draft.description, text);
  compilation.report.warn(place, '"description_file" is read into the instructions. bd ignores it.');
}

/** In TOML, a step's key below `[steps.metadata]` silently becomes metadata. */
function checkMetadata({ metadata }: Draft, place: Place, { report }: Compilation): void {
  if (place.document.syntax !== "toml") return;
  for (const [key, value] of Object.entries(metadata)) {
    const strayed =
      ["needs", "depends_on", "waits_for"].includes(key) || (key === "type" && isHumanWord(String(value)));
    if (strayed) {
      report.error(
        within(place, key),
        `"${key}" stands in the step's metadata, where it does nothing.`,
        STRAYED_FROM_STEP.needs,
      );
    }
  }
}

function readType(draft: Draft, place: Place, { report }: Compilation): void {
  const { type, gate } = draft;
  const word = type.trim().toLowerCase();
  if (!isHumanWord(word) && closest(word, ["human"])) {
    report.error(place, `"${type}" is not a type of step.`, 'Did you mean "human"?');
  }
  if (!gate && ["gate", "manual", "approval"].includes(word)) {
    draft.type = "human";
    report.warn(
      place,
      `The type "${type}" is taken as "human", so a person will answer this step.`,
      'If an agent is to do it, write type = "task".',
    );
  }
}

function readWaitsFor(written: string, needs: Ref[], place: Place, { report }: Compilation): Draft["waitsFor"] {
  const text = written.trim();
  const named = /^children-of\((.+)\)$/i.exec(text)?.[1];
  if (named) return { spawner: ref(named, place), any: false };
  const kind = text.toLowerCase();
  if (kind !== "all-children" && kind !== "any-children") {
    report.error(
      place,
      `"${written}" is not something to wait for.`,
      "Write all-children, any-children or children-of(STEP).",
    );
  } else if (needs[0]) return { spawner: needs[0], any: kind === "any-children" };
  else {
    report.error(
      place,
      `"${written}" waits for the children of the first step in "needs", and there is none.`,
      "Write children-of(STEP).",
    );
  }
  return undefined;
}

function readGate(raw: unknown, place: Place, { report }: Compilation): GateTable {
  if (typeof raw === "string") report.warn(place, `"gate" should be a table, and is taken as one of type "${raw}".`);
  const rules = {
    name: "a gate",
    fields: GATE_FIELDS,
    critical: ["type", "id", "await_id", "timeout"],
    mistaken: {
      ...STRAYED_FROM_STEP,
      repo: "convoy asks GitHub about this repository only. For a pull request elsewhere, give its URL as the id.",
    },
  };
  const { values } = readTable(typeof raw === "string" ? { type: raw } : raw, place, rules, report);
  const question = joinProse(values.description, values.condition && `Approve only if this holds: ${values.condition}`);
  return {
    type: values.type ?? "",
    id: values.await_id ?? values.id ?? "",
    timeout: values.timeout ?? "",
    question,
    place,
  };
}

function readLoop(raw: unknown, place: Place, compilation: Compilation, depth: number): Loop {
  const { report } = compilation;
  const rules = {
    name: "a loop",
    fields: LOOP_FIELDS,
    nested: ["body"] as const,
    critical: ["count", "range", "until", "body"],
    mistaken: STRAYED_FROM_STEP,
  };
  const { values, placeOf } = readTable(raw, place, rules, report);
  const { range, until, max } = values;
  const count = values.count?.toString();
  const body = readSteps(values.body, placeOf("body"), compilation, depth + 1);
  if ([count, range, until].filter((way) => way !== undefined).length !== 1) {
    report.error(place, "A loop takes exactly one of count, range and until.");
  }
  if (body.length === 0) report.error(place, "This loop has no body.", "Add a step under [[steps.loop.body]].");
  return { count, range, until, max, variable: values.var?.trim(), body, place };
}
