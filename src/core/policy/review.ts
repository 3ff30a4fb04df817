import type { Molecule } from "../model/molecule.ts";
import type { CheckResult } from "../model/records.ts";
import { isLand, type Step } from "../model/step.ts";
import { isReadonly, ownSettings } from "../model/step-settings.ts";
import type { Settings } from "../settings/settings.ts";
import { isIsolated } from "./checks.ts";

export type ReviewKind = Exclude<Settings["review"], "none" | undefined>;

/** How a step's work is reviewed before it is merged. Only an agent can act on findings. */
export function reviewOf(molecule: Molecule, step: Step): ReviewKind | undefined {
  if (step.kind !== "agent" || !isIsolated(molecule) || isReadonly(step)) return undefined;
  // What mends a landing touches the work of any step, so one step's review is enough to ask for it.
  const ofAnyStep = isLand(step)
    ? molecule.steps.map((each) => ownSettings(each).review).find((kind) => kind && kind !== "none")
    : undefined;
  const review = ownSettings(step).review ?? ofAnyStep ?? molecule.root.frozen.settings?.review;
  return review === "none" ? undefined : review;
}

/** A review's name among a step's checks. No real check can have brackets in its name. */
export const reviewName = (detail: string): string => `review (${detail})`;

export const isReview = ({ name }: CheckResult): boolean => name.startsWith("review (");

export const lastBlock = ({ bead }: Step): CheckResult | undefined =>
  bead.marks.checked?.find((check) => isReview(check) && check.status === "failed");

export function withLastBlock(step: Step, checks: CheckResult[]): CheckResult[] {
  const block = lastBlock(step);
  return block && !checks.some(isReview) ? [...checks, block] : checks;
}

export const SMALL = { files: 2, lines: 10, patchBytes: 6000 };
const SENSITIVE_WORD =
  /^(?:o?auth(?!ors?$)\w*|config|conftest|login|sessions?|security|secrets?|credentials?|passwords?|tokens?|crypto\w*|permissions?|acl|rbac|rls|polic(?:y|ies)|migrat\w+|schema|sql|payments?|billing|deploy\w*|terraform|tf|dockerfile|makefile|jenkinsfile|lock)$/;
/** Hidden files configure CI, agents and convoy itself. Manifests bring in other people's code. */
const SENSITIVE_PATH =
  /(?:^|\/)(?:\.|(?:AGENTS|CLAUDE|GEMINI)\.md$|(?:package\.json|pyproject\.toml|requirements[\w.-]*\.txt|setup\.py|go\.(?:mod|sum)|Cargo\.toml|Gemfile|pom\.xml|build\.gradle(?:\.kts)?)$)/;

function isSensitive(path: string): boolean {
  const words = path.split(/[^A-Za-z]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})/);
  return SENSITIVE_PATH.test(path) || words.some((word) => SENSITIVE_WORD.test(word.toLowerCase()));
}

const TEST_PATH = /(?:^|[/._-])(?:tests?|specs?)(?:[/._-]|$)|[a-z]Tests?\./;

export interface ChangedFile {
  path: string;
  added: number;
  removed: number;
}

/** Whether `auto` skips the review. An empty diff or a shortened test never does: either can hide undone work. */
export function isSlight(files: ChangedFile[], patch: string): boolean {
  const lines = files.reduce((sum, { added, removed }) => sum + added + removed, 0);
  return (
    lines > 0 &&
    lines <= SMALL.lines &&
    files.length <= SMALL.files &&
    patch.length <= SMALL.patchBytes &&
    !/^(?:Binary files |deleted file |rename |old mode |(?:new file mode|index \S+) (?!100644))/m.test(patch) &&
    !files.some(({ path, removed }) => isSensitive(path) || (removed > 0 && TEST_PATH.test(path)))
  );
}

export interface ReviewVerdict {
  passes: boolean;
  findings: string;
}

/** A pass must begin with the word PASS, and "PASS or BLOCK?" is no verdict. "BLOCK:" counts anywhere in the text. */
export function verdictIn(text: string): ReviewVerdict | undefined {
  const said = text.replace(/^[\s*#`>]*(?:verdict[\s*:]*)?/i, "");
  const rest = said.replace(/^[A-Za-z]+[\s*`.:,;—–]*/, "").trim();
  if (/^BLOCK(?:ED)?\b/.test(said) || /^block(?:ed)?[*`]*(?:$|[\r\n.:])/i.test(said))
    return { passes: false, findings: rest };
  if (/\bBLOCK(?:ED)?[*`]*:/.test(said)) return { passes: false, findings: said };
  const passes = /^PASS[ \t*`]*(?:$|[\r\n.:,;—–(-])/.test(said) && !/^<.*>$/.test(rest);
  return passes ? { passes, findings: rest } : undefined;
}
