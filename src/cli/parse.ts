import { Command, CommanderError, Option } from "commander";
import { type ConvoyError, usageError } from "../core/text/errors.ts";
import { didYouMean } from "../core/text/wording.ts";
import { shortHelp } from "./help.ts";
import type { Flag, Flags, Verb } from "./input/verb.ts";
import { GROUPS, OVERVIEW, VERBS } from "./verbs.ts";

declare const CONVOY_VERSION: string;

export type Parsed = { verb: Verb; args: string[]; flags: Flags } | { text: string };

export const EVERYWHERE: Flag[] = [
  { flags: "-C <dir>", help: "work in another folder" },
  { flags: "--json", help: "print one JSON object" },
  { flags: "--as <name>", help: "who you are (default: CONVOY_ACTOR, the calling agent, or user@host)" },
];

/** Words that people bring from other tools. */
const SYNONYMS = new Map(
  Object.entries({
    close: "done",
    finish: "done",
    complete: "done",
    ready: "next",
    ls: "list",
    start: "pour",
    new: "pour",
    release: "unclaim",
    deny: "reject",
    accept: "approve",
    lint: "validate",
    ps: "runs",
    kill: "stop",
    continue: "resume",
    merge: "land",
    cost: "report",
    settings: "config",
    say: "tell",
    version: "--version",
  }),
);

export const nameOf = ({ usage }: Verb): string => usage.split(" ", 1)[0] ?? usage;
export const spellingsOf = ({ flags }: Flag): string[] => flags.split(/,? /).filter((word) => word.startsWith("-"));

/** The verb that a command line names, without judging the rest. */
export function verbIn(argv: string[]): Verb | undefined {
  const word = argv.find((arg, index) => !arg.startsWith("-") && !["-C", "--as"].includes(argv[index - 1] ?? ""));
  return VERBS.find((verb) => nameOf(verb) === word);
}

export function parse(argv: string[]): Parsed {
  if (!verbIn(argv) && !argv.includes("help") && argv.some((arg) => arg === "--help" || arg === "-h"))
    return { text: shortHelp() };
  let parsed: Parsed | undefined;
  const printed: string[] = [];
  const named = verbIn(argv);
  const program = new Command("convoy")
    .description("Schedules coding agents and people over a graph of steps. With no command: where things stand.")
    .version(CONVOY_VERSION, "-V, --version", "print the version")
    // Otherwise a result such as "--version" would be taken for the program's own flag.
    .enablePositionalOptions()
    .exitOverride()
    .configureHelp({
      subcommandTerm: (command) => VERBS.find((verb) => nameOf(verb) === command.name())?.usage ?? "help [command]",
    })
    .configureOutput({
      writeOut: (text) => printed.push(text),
      writeErr: () => {},
      getOutHelpWidth: () => process.stdout.columns || 110,
    })
    .addHelpText("after", "\nNew here? Try: convoy run tour");
  addFlags(program, EVERYWHERE, argv);

  for (const verb of named ? [named] : VERBS) {
    const heading = Object.keys(GROUPS).find((each) => GROUPS[each]?.includes(verb)) ?? "";
    const command = program.command(verb.usage).helpGroup(heading).summary(verb.summary);
    command.description(
      `${verb.summary[0]?.toUpperCase()}${verb.summary.slice(1)}.${verb.details ? `\n${verb.details}` : ""}`,
    );
    command.addHelpText(
      "after",
      `\nExample${verb.examples.length > 1 ? "s" : ""}:\n${verb.examples.map((line) => `  ${line}`).join("\n")}`,
    );
    addFlags(command, [...(verb.flags ?? []), ...EVERYWHERE], argv);
    command.action(() => {
      parsed = { verb, args: command.args, flags: { ...program.opts<Flags>(), ...command.opts<Flags>() } };
    });
  }
  program.commandsGroup("Set up:").helpCommand("help [command]", "show a command's flags and an example");
  program.allowExcessArguments().action(() => {
    const [word] = program.args;
    if (word !== undefined) throw unknownVerb(word);
    parsed = { verb: OVERVIEW, args: [], flags: program.opts<Flags>() };
  });

  try {
    program.parse(argv, { from: "user" });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode === 0) return { text: printed.join("").trimEnd() };
    if (error.code === "commander.help") throw unknownVerb(argv.at(-1) ?? "");
    const message = error.message
      .replace(/^error: (.)/, (_, first: string) => first.toUpperCase())
      .replace(/\n\((.*)\)/, ". $1");
    throw usageError(
      /[.?]$/.test(message) ? message : `${message}.`,
      named ? `convoy ${nameOf(named)} --help. An example is: ${named.examples[0]}` : "convoy --help",
    );
  }
  if (!parsed) throw new Error("the command line was parsed, and named nothing to do");
  return parsed;
}

function addFlags(command: Command, flags: Flag[], argv: string[]): void {
  const names = flags.flatMap(spellingsOf);
  for (const { flags: spelling, help, repeats, required, choices } of flags) {
    const option = new Option(spelling, repeats ? `${help} (repeatable)` : help).makeOptionMandatory(required === true);
    const name = option.long ?? option.short;
    if (choices) option.choices(choices);
    else if (option.required) {
      option.argParser((value: string, previous: string | string[] | undefined) => {
        // A flag as a value is refused, or `--result $UNSET --claim` would close a step with the result "--claim".
        if (names.includes(value) && !argv.includes(`${name}=${value}`)) {
          throw usageError(
            `${name} has no value before ${value}. Is a shell variable unset?`,
            `If that is the value, write ${name}=${value}`,
          );
        }
        if (repeats) return [...(previous ?? []), value];
        if (previous !== undefined) throw usageError(`${name} is given twice.`, "Give it once.");
        return value;
      });
    }
    command.addOption(option);
  }
}

function unknownVerb(word: string): ConvoyError {
  const synonym = SYNONYMS.get(word);
  const advice = synonym ? ` Did you mean "${synonym}"?` : didYouMean(word, VERBS.map(nameOf));
  return usageError(`"${word}" is not a command.${advice}`, "convoy --help");
}
