import { resetTimeIn } from "./reset-time.ts";

/** Something that went wrong between an agent and its model. */
export interface Fault {
  kind: "limit" | "quota" | "login" | "budget" | "error";
  /** The CLI's own words, as evidence. */
  text: string;
  /** When a limit resets. */
  until?: number;
  /** The CLI would go on retrying, to no end. */
  hopeless?: boolean;
}

const SIGNS: [Fault["kind"], statuses: number[], RegExp][] = [
  [
    "quota",
    [402],
    /insufficient[_ ]quota|quota exceeded\. check|credit balance|out of credits|daily quota|specified API usage limits|spend(?:ing)? (?:cap|limit)/i,
  ],
  [
    "login",
    [401],
    /unauthori[sz]ed|not (?:logged|signed) in|(?:log|sign) in again|missing environment variable|api key not valid|invalid api key/i,
  ],
  ["limit", [429], /rate[_ ]limit|usage limit|too many requests|RESOURCE_EXHAUSTED/i],
];

/** For the text of a CLI's error event or its standard error. Never for what a model or a tool said. */
export function faultFrom(text: string, status?: number): Fault {
  const [kind = "error"] =
    SIGNS.find(([, statuses, words]) => statuses.includes(status ?? 0) || words.test(text)) ?? [];
  return { kind, text, until: kind === "limit" ? resetTimeIn(text, Date.now()) : undefined };
}
