import { shellWord } from "./wording.ts";

export interface Command {
  verb: string;
  args: readonly string[];
}

/** The verbs whose hints must repeat `--as`, or else the caller would act as another holder. */
const HOLDERS_VERBS = ["next", "claim", "done", "exec", "show", "status", "unclaim", "fail", "skip"];

/** What to do next: convoy commands and the words around them. It stays data until a surface prints it. */
export class Hint {
  constructor(readonly parts: readonly (string | Command)[]) {}

  /** The verb that the hint begins with, unless it begins with words. */
  get verb(): string | undefined {
    const [first] = this.parts;
    return typeof first === "object" ? first.verb : undefined;
  }

  /** The same hint for a caller who passed `--as`. */
  as(holder: string | undefined): Hint {
    const named = ({ verb, args: [target, ...rest] }: Command): Command | undefined =>
      holder && target && HOLDERS_VERBS.includes(verb) ? { verb, args: [target, "--as", holder, ...rest] } : undefined;
    return new Hint(this.parts.map((part) => (typeof part === "string" ? part : (named(part) ?? part))));
  }

  andThen(next: Hint): Hint {
    const last = this.parts.at(-1);
    const parts = typeof last === "string" ? this.parts.with(-1, last.replace(/\.$/, "")) : this.parts;
    return new Hint([...parts, ", then: ", ...next.parts]);
  }

  toString(): string {
    const word = (arg: string): string => (/^<[a-z]+>$/.test(arg) ? `"${arg}"` : shellWord(arg));
    return this.parts
      .map((part) => (typeof part === "string" ? part : ["convoy", part.verb, ...part.args].map(word).join(" ")))
      .join("");
  }

  toJSON(): string {
    return this.toString();
  }
}

export const command = (verb: string, ...args: string[]): Hint => new Hint([{ verb, args }]);

/** A template tag for words with commands among them. */
export function advice(words: TemplateStringsArray, ...values: (Hint | string | number)[]): Hint {
  const partsOf = (value: Hint | string | number = "") => (value instanceof Hint ? value.parts : [String(value)]);
  return new Hint(words.flatMap((text, at) => [text, ...partsOf(values[at])]).filter((part) => part !== ""));
}
