import type { Usage } from "../../core/model/records.ts";
import { isFree, priced } from "../../core/policy/usage.ts";
import { readIfPresent } from "../../system/files.ts";
import { ADAPTERS } from "../registry.ts";
import { eventsIn, Transcript } from "../transcript.ts";
import type { Speaker } from "./ending.ts";
import { logPath } from "./output-log.ts";

export function sessionUsage({ run, agent, model, price }: Speaker, transcript: Transcript, ms: number): Usage {
  const { costUsd: reported, ...tokens } = transcript.usage;
  const costUsd = isFree(agent) ? 0 : (reported ?? (price && priced(tokens, price)));
  return {
    ...{ run, agent, attempts: 1, ms: Math.round(ms), ...tokens, costUsd },
    model: (transcript.model ?? model)?.slice(0, 100),
    estimated: (Boolean(costUsd) && (reported === undefined || transcript.estimated)) || undefined,
    unpriced: costUsd === undefined ? 1 : undefined,
  };
}

/** The usage of a session that has ended. One that was cut short of telling its cost is charged what its events showed. */
export function finalUsage(speaker: Speaker, transcript: Transcript, ms: number): Usage {
  const usage = sessionUsage(speaker, transcript, ms);
  const { kind, price = kind && ADAPTERS[kind].highestPrice, allowanceUsd = Number.POSITIVE_INFINITY } = speaker;
  const tokens = usage.inputTokens || usage.cachedTokens ? usage : transcript.implied;
  const costUsd = price && tokens && priced(tokens, price);
  if (usage.costUsd || transcript.usage.costUsd === 0 || !costUsd) return usage;
  const isCapped = kind && ADAPTERS[kind].can.reports === "cost";
  return {
    ...usage,
    costUsd: isCapped ? Math.min(costUsd, allowanceUsd) : costUsd,
    estimated: true,
    unpriced: undefined,
  };
}

/** What a session had told by the time that its log ended. */
export function transcriptIn(folder: string, { kind, charged }: Speaker): Transcript {
  const transcript = new Transcript(charged);
  for (const line of kind ? (readIfPresent(logPath(folder)) ?? "").split("\n") : []) {
    for (const event of (kind && eventsIn(line, ADAPTERS[kind])) ?? []) transcript.take(event);
  }
  return transcript;
}
