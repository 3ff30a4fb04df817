import { isIsolated } from "./checks.ts";
import type { Molecule } from "./molecule.ts";
import type { CheckResult } from "./records.ts";
import { isReadonly, ownSetting } from "./scope.ts";
import type { Settings } from "./settings.ts";
import type { Step } from "./step.ts";

export type ReviewKind = Exclude<Settings["review"], "none" | undefined>;

/** How a step's work is reviewed before it is merged. Only an agent can act on findings. */
export function reviewOf(molecule: Molecule, step: Step): ReviewKind | undefined {
  if (step.kind !== "agent" || !isIsolated(molecule) || isReadonly(step)) return undefined;
  const review = ownSetting(step, "review") ?? molecule.root.frozen.settings?.review;
  return review === "none" ? undefined : review;
}

/** Its name among a step's checks. No check can have brackets in its own. */
export const reviewName = (detail: string): string => `review (${detail})`;

const isReview = ({ name }: CheckResult): boolean => name.startsWith("review (");

export const lastBlock = ({ bead }: Step): CheckResult | undefined =>
  bead.marks.checked?.find((check) => isReview(check) && check.status === "failed");

export function withLastBlock(step: Step, checks: CheckResult[]): CheckResult[] {
  const block = lastBlock(step);
  return block && !checks.some(isReview) ? [...checks, block] : checks;
}

const SMALL = { files: 2, lines: 10 };
const SENSITIVE_WORD =
  /^(?:o?auth(?!ors?$)\w*|login|sessions?|security|secrets?|credentials?|passwords?|tokens?|crypto\w*|permissions?|acl|rbac|rls|polic(?:y|ies)|migrat\w+|schema|sql|payments?|billing|deploy\w*|terraform|tf|dockerfile|makefile|jenkinsfile|lock)$/;
/** Hidden files configure CI, agents and convoy itself. Manifests bring in other people's code. */
const SENSITIVE_PATH =
  /(?:^|\/)(?:\.|(?:AGENTS|CLAUDE|GEMINI)\.md$|(?:package\.json|pyproject\.toml|requirements[\w.-]*\.txt|setup\.py|go\.(?:mod|sum)|Cargo\.toml|Gemfile|pom\.xml|build\.gradle(?:\.kts)?)$)/;

function isSensitive(path: string): boolean {
  const words = path.split(/[^A-Za-z]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})/);
  return SENSITIVE_PATH.test(path) || words.some((word) => SENSITIVE_WORD.test(word.toLowerCase()));
}

/** `lines` is absent for a file that is not text. */
export interface ChangedFile {
  path: string;
  lines?: number;
}

/** Whether `auto` lets a change through unread. */
export function isSlight(files: ChangedFile[]): boolean {
  const lines = files.reduce((sum, file) => sum + (file.lines ?? Number.POSITIVE_INFINITY), 0);
  return files.length <= SMALL.files && lines <= SMALL.lines && !files.some(({ path }) => isSensitive(path));
}

export interface Verdict {
  passes: boolean;
  findings: string;
}

/** A verdict is a word at the very start. "Pass the tests first" is none, and nor is "PASS or BLOCK?". */
export function verdictIn(text: string): Verdict | undefined {
  const [lead, word] =
    /^[\s*#`>]*(?:[Vv]erdict[\s*:]*)?(PASS(?=[ \t*`]*(?:$|[\r\n.:,;—–(-]))|BLOCK(?:ED)?\b)[\s*`.:,;—–]*/.exec(text) ??
    [];
  return lead === undefined ? undefined : { passes: word === "PASS", findings: text.slice(lead.length).trim() };
}
