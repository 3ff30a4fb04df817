import { parse } from "unbash";
import * as z from "zod/mini";

/** What a shell script would do, as far as its text tells. */
export interface Script {
  /** The words of each simple command, at any depth. */
  commands: string[][];
  /** It has only commands, joined by pipes, `&&`, `||` and `;`. It sets no variable, and writes to no file. */
  isSimple: boolean;
  /** No word depends on a variable, on another command or on a file's name. */
  isLiteral: boolean;
}

const word = z.object({ value: z.string() });
const nodeSchema = z.object({
  type: z.string(),
  name: z.catch(z.optional(word), undefined),
  suffix: z._default(
    z.array(z.object({ type: z.string(), text: z.optional(z.string()), value: z.optional(z.unknown()) })),
    [],
  ),
  operator: z.catch(z.string(), ""),
  target: z.optional(word),
  errors: z.optional(z.array(z.unknown())),
});
type Node = z.infer<typeof nodeSchema>;

const EXPANSIONS = ["SimpleExpansion", "CommandExpansion"];
/** Any kind of node that is not listed, also one of a later parser, makes a script neither simple nor literal. */
const PLAIN = [
  ...["Script", "Statement", "AndOr", "Pipeline", "Command", "Word", "Literal", "SingleQuoted", "DoubleQuoted", "Glob"],
  ...["Redirect", "FileDescriptor", "HereDoc", "HereDocDelimiter", "HereDocBody", "HereString"],
];
const STRUCTURE = [
  "Assignment",
  "Subshell",
  "BraceGroup",
  "CompoundList",
  "Redirected",
  "If",
  "Elif",
  "Negation",
  "Time",
];

function writesFile({ type, operator, target }: Node): boolean {
  if (type !== "Redirect" || operator === "<" || target?.value === "/dev/null") return false;
  return !(operator === ">&" && /^\d$/.test(target?.value ?? ""));
}

/** The parser works out a word's parts only when it is asked for them, as `JSON.stringify` does. */
function nodesIn(text: string): Node[] {
  const nodes: Node[] = [];
  try {
    JSON.parse(JSON.stringify(parse(text)), (_, value: unknown) => {
      if (typeof value === "object" && value !== null && "type" in value) nodes.push(nodeSchema.parse(value));
      return value;
    });
  } catch {
    nodes.push(nodeSchema.parse({ type: "Unreadable" }));
  }
  return nodes;
}

export function readScript(text: string): Script {
  const nodes = nodesIn(text);
  const hasOnly = (...kinds: string[]): boolean =>
    nodes.every(({ type, errors = [] }) => kinds.includes(type) && errors.length === 0);
  const commands = nodes.flatMap(({ type, name, suffix }) => {
    const args = suffix.flatMap(({ type: kind, text: written = "", value }) =>
      kind === "Word" ? String(value) : kind === "Assignment" ? written : [],
    );
    return type === "Command" && name ? [[name.value, ...args]] : [];
  });
  // A pattern in a command's name or verb could stand for any.
  const hasPattern = commands.some(([name = "", verb = ""]) => /[*?[]/.test(name) || /^\w*[?[]|^\w+\*$/.test(verb));
  return {
    commands,
    isSimple: hasOnly(...PLAIN, ...EXPANSIONS) && !nodes.some(writesFile),
    isLiteral: hasOnly(...PLAIN, ...STRUCTURE) && !hasPattern,
  };
}

export const programIn = (name = ""): string => name.slice(name.lastIndexOf("/") + 1);
export const isShell = (name: string | undefined): boolean => /^(?:ba|da|z|k)?sh$/.test(programIn(name));

/** The script inside `/bin/bash -c '…'`, which is how some agents send every command. */
export function unwrapped(text: string): string {
  const { commands, isSimple, isLiteral } = readScript(text);
  const [[shell = "", flag = "", script, ...more] = [], ...others] = commands;
  const isWrapper = /^\/(?:usr\/)?(?:local\/)?bin\/\w+$/.test(shell) && isShell(shell) && /^-l?c$/.test(flag);
  return isWrapper && isSimple && isLiteral && more.length + others.length === 0 ? (script ?? text) : text;
}
