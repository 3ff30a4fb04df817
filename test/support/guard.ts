import { existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";

// No test may reach an agent that someone has signed in to. A rig's PATH has no agent on it, and the tests' own has
// a stub in front of each. The pinned CLIs start only through a wrapper that insists on a HOME in the scratch folder.

export const AGENT_PROGRAMS = ["claude", "codex", "opencode", "gemini", "copilot", "cursor-agent", "agent"];
export const CREDENTIALS =
  /^(?:ANTHROPIC|CLAUDE|OPENAI|CODEX|OPENCODE|GEMINI|GOOGLE|COPILOT|CURSOR|AWS|AZURE|GH|GITHUB_TOKEN)/;
/** Whatever honours these and is not for loopback goes to a port on which nothing listens. */
export const NO_WAY_OUT = {
  HTTPS_PROXY: "http://127.0.0.1:9",
  HTTP_PROXY: "http://127.0.0.1:9",
  NO_PROXY: "127.0.0.1,localhost",
};

export const systemBin = (scratch: string) => join(scratch, "system-bin");
export const stubBin = (scratch: string) => join(scratch, "stub-bin");

export function buildGuard(scratch: string) {
  mkdirSync(systemBin(scratch));
  const linked = new Set([...AGENT_PROGRAMS, "gh"]);
  for (const folder of ["/usr/bin", "/bin"].filter(existsSync)) {
    for (const name of readdirSync(folder).filter((each) => !linked.has(each))) {
      symlinkSync(join(folder, name), join(systemBin(scratch), name));
      linked.add(name);
    }
  }
  mkdirSync(stubBin(scratch));
  for (const name of AGENT_PROGRAMS) {
    writeFileSync(
      join(stubBin(scratch), name),
      `#!/bin/sh\necho "A test may not start ${name} this way." >&2\nexit 99\n`,
      { mode: 0o755 },
    );
  }
}

export function wrapperFor(program: string, scratch: string) {
  return `#!/bin/sh
case $HOME in ${JSON.stringify(scratch)}/*) exec ${JSON.stringify(program)} "$@" ;; esac
echo "A test may not start an agent with this HOME." >&2
exit 99
`;
}
