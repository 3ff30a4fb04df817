import { resetTimeIn } from "./reset-time.ts";

/** Something that went wrong between an agent and its model. */
export interface Fault {
  kind: "limit" | "quota" | "login" | "budget" | "error";
  /** The CLI's own words, as evidence. */
  text: string;
  /** When a limit resets. */
  until?: number;
  /** True if the CLI would keep retrying with no chance of success. */
  hopeless?: boolean;
}

const QUOTA =
  /insufficient[_ ]quota|quota exceeded\. check|credit balance|out of credits|daily quota|specified API usage limits|spend(?:ing)? (?:cap|limit)/i;
const LOGIN =
  /unauthori[sz]ed|not (?:logged|signed) in|(?:log|sign) in again|missing environment variable|api key not valid|invalid api key|authentication required|upgrade to plus/i;
const FAULT_PATTERNS: [Fault["kind"], status: number, RegExp][] = [
  ["quota", 402, QUOTA],
  ["login", 401, LOGIN],
  ["limit", 429, /rate[_ ]limit|usage limit|too many requests|RESOURCE_EXHAUSTED/i],
];

/** Classifies a CLI's error event or standard error. Never pass model or tool text, which could fake a fault. */
export function faultFrom(text: string, status?: number): Fault {
  const [kind = "error"] = FAULT_PATTERNS.find(([, code, words]) => code === status || words.test(text)) ?? [];
  return { kind, text, until: kind === "limit" ? resetTimeIn(text, Date.now()) : undefined };
}
