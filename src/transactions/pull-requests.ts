import {
  concludePullRequest,
  failMerge,
  LOG_BYTES,
  nextMove,
  noteWait,
  type PullRequest,
  reworkLanding,
  startTrial,
} from "../core/landing/pull-request.ts";
import { gateRemarks } from "../core/landing/remarks.ts";
import type { GitFacts } from "../core/model/caller.ts";
import type { Molecule } from "../core/model/molecule.ts";
import { pullRequestStep } from "../core/model/readiness.ts";
import type { Step } from "../core/model/step.ts";
import { settingsFor } from "../core/model/step-settings.ts";
import type { Write } from "../core/model/write.ts";
import { headWithin } from "../core/text/limits.ts";
import { inKeyOrder } from "../core/text/values.ts";
import { excerpt } from "../core/text/wording.ts";
import { GithubError } from "../forge/gh.ts";
import { Github, unlessRefused } from "../forge/github.ts";
import type { Forge } from "../forge/port.ts";
import { fetchPullRequest } from "../git/landing/remotes.ts";
import { Repository } from "../git/repository.ts";
import { unpinned } from "../project/trust.ts";
import { randomId } from "../system/random.ts";
import { type Context, factsIn } from "./context.ts";
import { look } from "./look.ts";
import { change } from "./transaction.ts";

/**
 * Polls the pull requests of some convoys together. Unless `isFollowing` is set, it only records that one was merged or
 * closed.
 */
export class PullRequests {
  readonly #forges = new Map<string, Forge>();

  constructor(
    private readonly context: Context,
    private readonly isFollowing: boolean,
  ) {}

  /** Returns the ids of the convoys that it has written to. */
  async poll(molecules: Molecule[]): Promise<string[]> {
    const repositoryOf = ({ root }: Molecule): string => root.marks.pullRequest?.url.replace(/\/pull\/\d+$/, "") ?? "";
    const changed: string[] = [];
    for (const url of new Set(molecules.map(repositoryOf))) {
      const { env, workspace } = this.context;
      const forge = this.#forges.get(url) ?? new Github(url, { cwd: workspace.checkout, env });
      this.#forges.set(url, forge);
      const own = molecules.filter((molecule) => repositoryOf(molecule) === url);
      const requests = await this.#orWarn(url, forge.look(own.flatMap(({ root }) => root.marks.pullRequest?.id ?? [])));
      for (const molecule of own) {
        const request = requests?.find(({ id }) => id === molecule.root.marks.pullRequest?.id);
        if (request && (await this.#orWarn(request.url, this.#follow(forge, molecule, request))))
          changed.push(molecule.id);
      }
    }
    return changed;
  }

  #orWarn<T>(url: string, asking: Promise<T>): Promise<T | undefined> {
    return asking.catch((error: unknown) => {
      if (!(error instanceof GithubError)) throw error;
      this.context.warn(`Cannot ask GitHub about ${url}, so it goes on waiting. ${error.message} Next: ${error.hint}`);
      return undefined;
    });
  }

  async #follow(forge: Forge, molecule: Molecule, request: PullRequest): Promise<boolean> {
    const { config, mask } = this.context;
    const { git } = factsIn(this.context)();
    if (request.state !== "open") {
      await this.#fetchIfUnknown(molecule, request, git);
      return this.#write(molecule, (current, step) =>
        concludePullRequest(current, step, request, factsIn(this.context)().git),
      );
    }
    if (!this.isFollowing || unpinned(this.context.workspace, molecule.root, [molecule.root]).length > 0) return false;
    const remarks = await forge.remarks(request, config.trusted_bots ?? []);
    if (await this.#write(molecule, (current) => gateRemarks(current, remarks, mask))) return true;
    const move = nextMove(molecule, request, remarks, git);
    if (move.is === "wait") return this.#write(molecule, (current) => noteWait(current, move.lacks));
    if (move.is === "trial") return this.#write(molecule, (current) => startTrial(current, randomId(8)));
    if (move.is === "merge") return this.#merge(forge, molecule, request);
    const failures = move.isRed ? await forge.failures(request) : [];
    const logs = failures
      .map(({ name, log }) => `## ${excerpt(name, 300)}\n${headWithin(mask(log), LOG_BYTES / failures.length)}`)
      .join("\n");
    return this.#write(molecule, (current, step) => {
      const maxRework = settingsFor(current, step, config).max_rework;
      return reworkLanding(current, step, move, { id: randomId(8), logs, maxRework, mask });
    });
  }

  /** Someone may have added commits before the merge, and only git can tell whether the convoy's are among them. */
  async #fetchIfUnknown({ root }: Molecule, { head, url }: PullRequest, git: GitFacts): Promise<void> {
    if (head === root.marks.pullRequest?.head || git.commitOf(head)) return;
    const repository = new Repository(this.context.workspace, this.context.env);
    await fetchPullRequest(repository, url);
  }

  async #merge(forge: Forge, molecule: Molecule, request: PullRequest): Promise<boolean> {
    // The store may have changed while GitHub was asked.
    const { molecule: current } = await look(this.context, { mol: molecule.id });
    const { merge, squash = false } = current.root.frozen.landing ?? {};
    if (!merge || !stepIfSame(molecule, current)) return true;
    const refusal = await forge.merge(request, squash).catch((error: GithubError) => unlessRefused(error) ?? error);
    const [after] = await forge.look([request.id]);
    if (after && after.state !== "open") return this.#follow(forge, molecule, after);
    // A push or a move of the base at that moment is for the next poll.
    const isFinal = refusal && after?.head === request.head && !after.isBehind && !/was modified/.test(refusal.message);
    return this.#write(molecule, (now, step) =>
      isFinal ? failMerge(now, step, refusal.message.replace(/^gh: /, "")) : [],
    );
  }

  /** GitHub was asked outside the lock, so nothing is written if the convoy has gone on since. */
  async #write(seen: Molecule, decide: (current: Molecule, step: Step) => Write[]): Promise<boolean> {
    const writesFor = (current: Molecule): Write[] => {
      const step = stepIfSame(seen, current);
      return step ? decide(current, step) : [];
    };
    if (writesFor(seen).length === 0) return false;
    await change(this.context, { mol: seen.id }, (current) => ({ writes: writesFor(current) }));
    return true;
  }
}

function stepIfSame(seen: Molecule, current: Molecule): Step | undefined {
  const look = ({ root }: Molecule): string => JSON.stringify(root.marks.pullRequest, inKeyOrder);
  return look(seen) === look(current) ? pullRequestStep(current) : undefined;
}
