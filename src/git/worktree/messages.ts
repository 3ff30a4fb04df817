import type { Worktree } from "./worktree.ts";

/** Notes the messages of the agent's own commits, before convoy replaces those. */
export async function noteMessages(worktree: Worktree): Promise<void> {
  const { upstream: landed = [] } = worktree.notes;
  const format = "--format=%H%x00%s%x00%b%x00%(trailers:only,unfold)%x00%(trailers)%x01";
  const args = [
    "log",
    "--reverse",
    "--no-merges",
    "--ignore-missing",
    "-100",
    format,
    "HEAD",
    ...landed.map((ref) => `^${ref}`),
    "--",
  ];
  const commits = ((await worktree.git.ask(args)) ?? "")
    .split("\x01")
    .filter(Boolean)
    .map((entry) => entry.trimStart().split("\0"));
  const own = commits.length > 0 ? await worktree.ownCommits() : new Set<string>();
  const known = worktree.notes.messages ?? [];
  const messages = commits.flatMap(([commit = "", subject = "", body = "", trailers = "", block = ""]) =>
    own.has(commit) && !known.some((each) => each.subject === subject)
      ? { subject, body: body.replace(block, "").trim(), trailers: trailers.split("\n").filter(Boolean) }
      : [],
  );
  if (messages.length > 0) worktree.note({ messages: [...known, ...messages] });
}
