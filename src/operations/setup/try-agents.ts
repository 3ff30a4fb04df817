import { findAgent, requireUsable } from "../../agents/registry.ts";
import { consult } from "../../agents/session/consult.ts";
import { AgentSelector } from "../../attempt/worker/agent-selector.ts";
import { formatUsd } from "../../core/policy/usage.ts";
import { choiceOf } from "../../core/settings/choice.ts";
import { resolveSettings } from "../../core/settings/settings.ts";
import { formatDuration } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { excerpt } from "../../core/text/wording.ts";
import { withScratch } from "../../system/files.ts";
import type { Context } from "../../transactions/context.ts";

const PROMPT =
  "This is a test of whether you can report. Run this one shell command, and then end your turn:\n\nconvoy done --result ok\n";
const TIMEOUT = "2m";

/** The agent that a run would use, and every other that the config names. */
export function configuredAgents({ config, env, workspace }: Context): string[] {
  const choices = [...(config.reviewers ?? []), ...(config.escalate_to ? [config.escalate_to] : [])];
  const usual = config.agent ?? findAgent(undefined, { config, env, cwd: workspace.root }).name;
  return [
    ...new Set([
      usual,
      ...Object.keys(config.agents ?? {}),
      ...choices.flatMap((each) => choiceOf(each, config).agent ?? []),
    ]),
  ];
}

/** Starts an agent as a run would, in an empty folder and on its cheapest model. Throws unless it reports. */
export async function tryAgent(given: Context, name: string): Promise<string> {
  const context = { ...given, warn: () => {} };
  const { config, env, workspace } = context;
  const agent = findAgent(name, { config, env, cwd: workspace.root });
  await requireUsable(agent, workspace.checkout);
  const model = agent.kind && agent.adapter.tiers ? "economy" : name === config.agent ? config.model : undefined;
  const settings = resolveSettings({
    agent: name,
    model,
    models: config.models,
    prices: config.prices,
    timeout: TIMEOUT,
  });
  const options = { settings: {}, agentPer: "step", follow: false, open: false, isolateConfig: true } as const;
  const assignment = new AgentSelector(context, options).assign(settings, "the test", false);
  const { report, failure, usage } = await withScratch((folder) =>
    withScratch((cwd) =>
      consult(context, {
        ...{ role: "test", prompt: PROMPT, assignment, settings, cwd, folder, isolateConfig: true },
        about: { run: "doctor", mol: "", id: "test", key: "test" },
      }),
    ),
  );
  const cost = usage.costUsd ? `, for ${formatUsd(usage.costUsd)}` : "";
  if (report?.outcome === "done")
    return `${name} reported in ${formatDuration(Math.max(1000, usage.ms))}${usage.model ? ` on ${usage.model}` : ""}${cost}`;
  const signIn = failure.is === "parked" && failure.cause === "login" && agent.adapter.signIn;
  const why = report ? `${name} reported ${report.outcome}: ${report.text}` : failure.reason;
  throw new ConvoyError(
    "agent_unavailable",
    excerpt(why.replace(/\s+/g, " "), 400),
    signIn || `Start ${name} yourself, and see whether it can run a shell command.`,
  );
}
