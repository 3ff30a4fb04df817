import * as z from "zod/mini";
import type { Watch } from "../attempt/workspace/command.ts";
import type { Context } from "../transactions/context.ts";

export interface Call {
  context: Context;
  watch: Required<Pick<Watch, "signal">>;
  /** Absent if the client cannot ask its user. Resolves with undefined if the user gives no answer. */
  askUser?(message: string, form: Form): Promise<Record<string, unknown> | undefined>;
}

export interface Form {
  type: "object";
  properties: Record<string, { type: "string"; title: string; enum?: string[]; default?: string }>;
  required: string[];
}

/**
 * What a tool does to the world. `runs` starts the project's commands or agents, which may do anything, and
 * `overrides` can undo finished work.
 */
export type Effect = "reads" | "writes" | "overrides" | "runs";

export interface Tool<Input extends z.core.$ZodShape = z.core.$ZodShape> {
  description: string;
  effect: Effect;
  input: Input;
  /** The keys that every answer has. It may have more. */
  output: z.core.$ZodShape;
  /** The tool records its process in a claim, which is freed only when that process ends. The server's never does. */
  needsOwnProcess?: boolean;
  call(input: z.infer<z.ZodMiniObject<Input>>, call: Call): Promise<object>;
}

export const tool = <Input extends z.core.$ZodShape>(definition: Tool<Input>): Tool => definition as unknown as Tool;

export const described = <T extends z.ZodMiniType>(schema: T, description: string): T =>
  schema.check(z.describe(description));

export const text = (description: string) => described(z.string(), description);
export const maybe = <T extends z.ZodMiniType>(schema: T, description: string) =>
  described(z.optional(schema), description);

export const MOL = { mol: maybe(z.string(), "Convoy id, if several are open") };
export const STEP = { step: text("Step id or key"), ...MOL };
export const AS = { as: maybe(z.string(), "A subagent's own name") };
export const VARS = { vars: maybe(z.record(z.string(), z.string()), "The formula's variables") };

export const stepShape = z.looseObject({
  id: z.string(),
  key: z.string(),
  title: z.string(),
  kind: z.string(),
  state: z.string(),
});
export const inputsShape = z.array(z.looseObject({ key: z.string(), result: z.string() }));
export const CHANGE = { mol: z.string(), step: stepShape, state: z.string(), hint: z.string() };
