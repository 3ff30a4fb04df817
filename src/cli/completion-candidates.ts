import { resolve } from "node:path";
import { excerpt } from "../core/text/wording.ts";
import { openContext, surroundingsOf } from "../transactions/context.ts";
import { type Candidate, FILES, LiveValues } from "./completion-values.ts";
import type { Flag, Verb } from "./input/verb.ts";
import { EVERYWHERE, nameOf, spellingsOf } from "./parse.ts";
import { VERBS } from "./verbs.ts";

/** What has been typed before the word under the cursor. */
interface Line {
  verb?: Verb;
  args: string[];
  values: Map<string, string>;
  /** The flag whose value comes now. */
  open?: Flag;
}

const flagsOf = (verb: Verb | undefined): Flag[] => [...(verb?.flags ?? []), ...EVERYWHERE];
const flagNamed = (verb: Verb | undefined, word: string): Flag | undefined =>
  flagsOf(verb).find((flag) => spellingsOf(flag).includes(word));

function read(words: string[]): Line {
  const line: Line = { args: [], values: new Map() };
  for (const word of words.flatMap((each) => /^(--[\w-]+)=(.*)$/s.exec(each)?.slice(1) ?? each)) {
    const flag = flagNamed(line.verb, word);
    if (line.open) line.values.set(spellingsOf(line.open).at(-1) ?? "", word);
    else if (line.verb && !word.startsWith("-")) line.args.push(word);
    else if (!word.startsWith("-")) line.verb = VERBS.find((verb) => nameOf(verb) === word);
    line.open = !line.open && flag?.flags.includes("<") ? flag : undefined;
  }
  return line;
}

/** The lines that the scripts in completions/ read: a word, a tab and what it is. ":files" asks for file names too. */
export async function candidatesFor(words: string[], cwd: string, env: NodeJS.ProcessEnv): Promise<string[]> {
  const [, lead = "", typed = ""] = /^(--[\w-]+=)?(.*)$/s.exec(words.at(-1) ?? "") ?? [];
  const line = read([...words.slice(0, -1), ...(lead ? [lead.slice(0, -1)] : [])]);
  const folder = resolve(cwd, line.values.get("-C")?.replace(/^~(?=\/|$)/, env.HOME ?? "~") ?? ".");
  const ignore = (): void => {};
  const open = () => openContext(surroundingsOf(folder, env, ignore), undefined, "completion");
  const live = new LiveValues(open, {
    verb: line.verb && nameOf(line.verb),
    args: line.args,
    mol: line.values.get("--mol"),
  });
  return (await offered(line, typed, live)).flatMap(([word, about]) => {
    if (word === FILES) return lead ? [] : word;
    // A word with shell metacharacters is left out. A step with such a key is still offered by id.
    if (!word.startsWith(typed) || !/^[\p{L}\p{M}\p{N}_.=+@-]+$/u.test(word)) return [];
    return `${lead}${word}\t${excerpt(about, 70).replace(/[\p{Cc}\p{Cf}]/gu, " ")}`;
  });
}

async function offered({ verb, args, open }: Line, typed: string, live: LiveValues): Promise<Candidate[]> {
  if (open) return open.choices?.map((choice) => [choice, ""]) ?? live.ofFlag(spellingsOf(open).at(-1) ?? "", typed);
  if (typed.startsWith("-")) {
    return [
      ...flagsOf(verb).map((flag): Candidate => [spellingsOf(flag).at(-1) ?? "", flag.help]),
      ["--help", "show its flags"],
    ];
  }
  if (!verb) return VERBS.map((each) => [nameOf(each), each.summary]);
  const places = verb.usage.split(" ").slice(1);
  const place = places[args.length] ?? places.findLast((each) => each.includes("...")) ?? "";
  const kinds = place.replace(/[<>[\]]|\.\.\./g, "").split("|");
  return (await Promise.all(kinds.map((kind) => live.ofKind(kind, typed)))).flat();
}
