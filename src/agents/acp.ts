import type { AgentEntry } from "../core/settings/settings.ts";
import type { Adapter } from "./port/adapter.ts";
import { AcpConversation } from "./protocols/acp-conversation.ts";
import { readAcp } from "./protocols/acp-events.ts";
/** The adapter for any agent that speaks the Agent Client Protocol. convoy can deny only what such an agent asks for. */
export function acp({ enforces = [] }: AgentEntry = {}): Adapter {
  const denies = enforces.includes("deny");
  return {
    program: "",
    can: {
      ...{ effort: false, readonly: enforces.includes("readonly"), commands: denies, patterns: denies, pipes: denies },
      ...{ tools: false, network: false, ask: true, judge: false, reports: "tokens" },
    },
    mayNotAsk: !denies,
    signIn: "",
    launch: (request) => ({ args: [], converse: (line) => new AcpConversation(line, request) }),
    read: readAcp(),
  };
}
