import * as z from "zod/mini";
import { schemaOf } from "../../core/settings/parse-settings.ts";
import { SETTING_KEYS, type SettingScope } from "../../core/settings/settings.ts";
import * as fields from "./schema.ts";

const table = (shape: z.core.$ZodShape) => z.partial(z.strictObject(shape));
const settings = (scope: SettingScope) =>
  table(Object.fromEntries(SETTING_KEYS[scope].map((key) => [key, schemaOf(key, scope)])));
const tables = (shape: z.core.$ZodShape) => z.array(table(shape));

/** The JSON Schemas for editors. They describe the canonical form of each file, and the compiler accepts more. */
export function jsonSchemas(): Record<"formula" | "config", object> {
  const steps: z.ZodMiniType = z.array(z.lazy(() => step));
  const step = z.extend(
    table({
      ...fields.STEP_FIELDS,
      children: steps,
      gate: table(fields.GATE_FIELDS),
      loop: table({ ...fields.LOOP_FIELDS, body: steps }),
      check: table({ ...fields.CHECK_FIELDS, check: table(fields.SCRIPT_FIELDS) }),
      retry: table(fields.RETRY_FIELDS),
      drain: table(fields.DRAIN_FIELDS),
      on_complete: table(fields.ON_COMPLETE_FIELDS),
      convoy: settings("step"),
    }),
    { id: fields.STEP_FIELDS.id },
  );
  const formula = table({
    ...fields.FORMULA_FIELDS,
    vars: z.record(z.string(), z.union([z.string(), table(fields.VARIABLE_FIELDS)])),
    steps,
    template: steps,
    compose: table({
      ...fields.COMPOSE_FIELDS,
      expand: tables(fields.EXPAND_FIELDS),
      map: tables(fields.MAP_FIELDS),
      branch: tables(fields.BRANCH_FIELDS),
      gate: tables(fields.GATE_RULE_FIELDS),
    }),
    advice: tables({
      ...fields.ADVICE_FIELDS,
      before: step,
      after: step,
      around: table({ before: steps, after: steps }),
    }),
    convoy: settings("formula"),
  });
  const titled = (title: string, schema: z.ZodMiniType): object => ({
    title,
    ...z.toJSONSchema(schema, { target: "draft-7" }),
  });
  return { formula: titled("convoy formula", formula), config: titled("convoy config", settings("config")) };
}
