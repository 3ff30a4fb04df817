import { ConvoyError } from "../../core/text/errors.ts";
import { QUIET_FETCH } from "../remote.ts";
import type { Repository } from "../repository.ts";

export interface Remotes {
  /** The remote that has the base. */
  base: string;
  /** The remote that takes the convoy's branch, and the owner of that on the forge. */
  push: string;
  owner: string;
}

/** Each remote's OWNER/NAME, in small letters. */
async function namesOfRemotes({ git }: Repository): Promise<Map<string, string>> {
  const urls = await git.lines(["config", "--get-regexp", "^remote\\..*\\.url$"]);
  return new Map(
    urls.map((line) => {
      const [, remote = "", url = ""] = /^remote\.(.+?)\.url (.*?)(?:\.git)?\/?$/.exec(line) ?? [];
      return [remote, url.toLowerCase().split(/[/:]/).slice(-2).join("/")];
    }),
  );
}

/** The remotes for a pull request on `forge`, as git would choose them for a push of the base. */
export async function remotesFor(
  repository: Repository,
  forge: string,
  base: string,
  own: string | undefined,
): Promise<Remotes> {
  const names = await namesOfRemotes(repository);
  const setting = (name: string) => repository.git.ask(["config", name]);
  const found = [...names].find(([, name]) => name === forge.toLowerCase())?.[0];
  if (!found)
    throw new ConvoyError(
      "git_failed",
      `No git remote leads to ${forge}, which gh takes for this repository.`,
      "Add one, or choose another with gh repo set-default",
    );
  const push =
    own ??
    (await setting(`branch.${base}.pushRemote`)) ??
    (await setting("remote.pushDefault")) ??
    (names.has("origin") ? "origin" : found);
  return { base: found, push, owner: names.get(push)?.split("/", 1)[0] ?? "" };
}

/** Fetches a pull request's commits, if a remote has them, and moves no ref. */
export async function fetchPullRequest(repository: Repository, url: string): Promise<void> {
  const [, name, number] = /([^/]+\/[^/]+)\/pull\/(\d+)$/.exec(url.toLowerCase()) ?? [];
  const remote = [...(await namesOfRemotes(repository))].find(([, each]) => each === name)?.[0];
  if (remote)
    await repository.git.attempt(["fetch", ...QUIET_FETCH, "--", remote, `refs/pull/${number}/head`], {
      timeoutMs: 120_000,
    });
}
