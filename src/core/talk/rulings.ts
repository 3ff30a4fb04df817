import type { PermissionRequest } from "../model/records.ts";
import { deniedCommands, deniesPipes, PIPE_TO_SHELL, type Rules } from "../settings/rules.ts";
import { SHELL } from "./requests.ts";
import { isShell, programIn, readScript } from "./shell.ts";

// What `allow` and `deny` make of a request. What they leave open goes to a judge or a person.

export type Ruling =
  | { is: "allowed" }
  | { is: "denied"; rule: string }
  /** `doubt` says why only a person may allow it. */
  | { is: "open"; doubt?: string };

/** These change nothing, whatever their arguments, apart from git's `--output`. */
const HARMLESS = [
  ...["done", "fail", "ask", "show", "status", "check", "add"].map((verb) => `convoy ${verb}`),
  ...["diff", "log", "show", "status"].map((verb) => `git ${verb}`),
  ...["cat", "cd", "echo", "grep", "head", "ls", "pwd", "tail", "true", "wc"],
];
/** Programs that run the command among their arguments. */
const WRAPPERS =
  /^(?:builtin|bunx|command|doas|env|exec|find|nice|nohup|npx|setsid|stdbuf|sudo|time|timeout|watch|xargs)$/;
const GIT_OPTIONS_WITH_VALUE = ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"];
const DEEPEST = 4;
const MOST_WRAPPED_WORDS = 40;

function begins(words: string[], rule: string): boolean {
  if (!rule.includes("*")) return rule.split(" ").every((word, at) => words[at] === word);
  const [first = "", ...parts] = rule.split("*");
  const line = words.join(" ");
  return line.startsWith(first) && isInOrder(parts, line.slice(first.length));
}

/** Whether a text or a list has all these, in this order. */
function isInOrder(wanted: string[], among: string | string[]): boolean {
  let from = 0;
  return wanted.every((each) => {
    const at = among.indexOf(each, from);
    from = at + (typeof among === "string" ? each.length : 1);
    return at >= 0;
  });
}

/** A command without the folder of its program, and for git without the options before its verb. */
function bare([name, ...args]: string[]): string[] {
  const program = programIn(name);
  let verb = 0;
  while (program === "git" && args[verb]?.startsWith("-"))
    verb += GIT_OPTIONS_WITH_VALUE.includes(args[verb] ?? "") ? 2 : 1;
  return [program, ...args.slice(verb)];
}

/** A command, and those that it would start. */
function started(words: string[], depth = 0): string[][] {
  const isWrapper = WRAPPERS.test(programIn(words[0]));
  const starts = isWrapper ? words.slice(0, MOST_WRAPPED_WORDS).map((_, at) => words.slice(at)) : [words];
  return starts.map(bare).flatMap((form) => {
    const [program, ...args] = form;
    const script =
      program === "eval"
        ? args.join(" ")
        : isShell(program) && args.find((_, at) => /^-\w*c$/.test(args[at - 1] ?? ""));
    const inner = script && depth < DEEPEST ? readScript(script).commands : [];
    return [form, ...inner.flatMap((each) => started(each, depth + 1))];
  });
}

const readsItsInput = ([program, first = "-"]: string[]): boolean => isShell(program) && /^-s?$/.test(first);

function ruleOnCommand(text: string, rules: Rules): Ruling {
  const { commands, isSimple, isLiteral } = readScript(text);
  const denials = deniedCommands(rules);
  const forms = commands.flatMap((words) => started(words));
  const rule = denials.find((each) => [...commands, ...forms].some((words) => begins(words, each)));
  if (rule) return { is: "denied", rule };
  if (deniesPipes(rules) && forms.some(readsItsInput)) return { is: "denied", rule: PIPE_TO_SHELL };

  const isHarmless = (words: string[]): boolean =>
    HARMLESS.some((each) => begins(words, each)) &&
    !(words[0] === "git" && words.some((word) => word.includes("--output")));
  // `npm --silent publish` does not begin with the denied `npm publish`, so a near match also keeps a command from
  // being allowed.
  const isListed = (words: string[]): boolean =>
    (rules.allowedTools.includes("Bash") || rules.allowed.some((each) => begins(words, each))) &&
    !nearDenial(words.join(" "), rules);
  const isCovered = commands.every((words) => isHarmless(words) || (isLiteral && isListed(words)));
  if (isSimple && isCovered && commands.length > 0) return { is: "allowed" };
  if (!isLiteral) return { is: "open", doubt: "Its text alone does not tell what it would run." };
  return {
    is: "open",
    doubt: /(?:^|\s)#/.test(text) ? "It has a comment, which could sway a judge." : nearDenial(text, rules),
  };
}

/** A command can be hidden in another's arguments, as in `python -c`. */
function nearDenial(text: string, rules: Rules): string | undefined {
  const wordsIn = (written: string): string[] =>
    written
      .replace(/\\[nt]/g, " ")
      .replace(/["'\\]/g, "")
      .split(/[^\w-]+/)
      .filter(Boolean);
  const words = wordsIn(text);
  const isNear = (each: string): boolean =>
    each.includes("*") ? isInOrder(wordsIn(each), words.join(" ")) : isInOrder(wordsIn(each), words);
  const rule =
    deniedCommands(rules).find(isNear) ??
    (deniesPipes(rules) && /\|.*\b(?:ba|da|z|k)?sh\b/.test(text) && PIPE_TO_SHELL);
  return rule ? `It has the words of "${rule}", which is denied.` : undefined;
}

export function ruleOn({ tool, text }: PermissionRequest, rules: Rules): Ruling {
  return tool === SHELL ? ruleOnCommand(text, rules) : { is: "open", doubt: nearDenial(text, rules) };
}
