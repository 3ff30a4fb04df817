import { fenced, paragraphs } from "../../core/text/markdown.ts";
import type { Given } from "./formula.ts";
import type { Proposal, ProposedStep } from "./proposal.ts";

/**
 * For a plan that runs unread. A command that the planner wrote stays one only behind a gate, which shows it. Any other
 * goes to an agent, whose permissions then hold for it.
 */
export function withNoUnreadCommand(
  { setup = "", checks = [], steps, ...rest }: Proposal,
  { config, found, unread }: Given,
): Proposal {
  const isOwnCheck = ({ run }: { run: string }): boolean => found.some((check) => check.run === run);
  const unreadChecks = config.checks?.length ? [] : checks.filter((check) => !isOwnCheck(check));
  const ownSetup = config.setup ?? unread?.setup;
  const duties = paragraphs(
    !ownSetup &&
      setup.trim() !== "" &&
      `If the project is not ready to be worked on, this prepares it:\n${fenced(setup)}`,
    unreadChecks.length > 0 &&
      `Before you report, see that these pass:\n${fenced(unreadChecks.map(({ run }) => run).join("\n"))}`,
  );
  const isGate = (id: string): boolean => steps.some((step) => step.id === id && step.kind === "gate");
  const rewritten = steps.map((step): ProposedStep => {
    const { kind = "agent", instructions, needs = [], command = "" } = step;
    if (kind === "agent") return { ...step, instructions: paragraphs(instructions, duties) };
    if (kind !== "command" || needs.some(isGate)) return step;
    const order = `Run this command if it does no more than this step needs, and hand on its outcome. If it fails or is denied, fail the step.\n${fenced(command)}`;
    return {
      ...step,
      kind: "agent",
      tier: "economy",
      command: "",
      instructions: paragraphs(instructions, order, duties),
    };
  });
  return { ...rest, setup: unread?.setup, checks: [], steps: rewritten };
}
