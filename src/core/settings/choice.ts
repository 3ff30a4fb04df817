import { entryOf } from "../text/values.ts";
import { AGENT_KINDS, EFFORTS, type Settings } from "./settings.ts";

export const TIERS = ["economy", "standard", "premium"] as const;
export type Tier = (typeof TIERS)[number];

/** As a model, this leaves the choice to the agent, whatever a less specific setting says. */
export const AGENTS_OWN = "default";

export type Choice = Pick<Settings, "agent" | "model" | "effort">;

export const agentNames = ({ agents }: Settings): string[] => [
  ...new Set([...AGENT_KINDS, ...Object.keys(agents ?? {})]),
];

/** The settings that `MODEL`, `AGENT` or `AGENT:MODEL` selects. Each form may end in `#EFFORT`. */
export function choiceOf(written: string, settings: Settings): Choice {
  const effort = EFFORTS.find((each) => written.endsWith(`#${each}`));
  const name = effort ? written.slice(0, written.lastIndexOf("#")) : written;
  const [head = "", ...rest] = name.split(":");
  const agent = agentNames(settings).find((known) => known === head || known === head.toLowerCase());
  if (!agent) return { model: name, ...(effort && { effort }) };
  // One agent's name for a model means nothing to another.
  const { model = AGENTS_OWN, models } = settings;
  const isPortable = TIERS.some((tier) => tier === model) || typeof entryOf(models, model) === "object";
  return { agent, model: rest.join(":") || (isPortable ? model : AGENTS_OWN), ...(effort && { effort }) };
}
