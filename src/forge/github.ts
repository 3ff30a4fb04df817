import * as z from "zod/mini";
import type { PullRequest } from "../core/landing/pull-request.ts";
import type { Remark } from "../core/landing/remarks.ts";
import { GithubError, gh, ghText, type Where } from "./gh.ts";
import { tellingPart } from "./job-log.ts";
import type { Forge, Proposal } from "./port.ts";
import type { Page, Query, Said, State } from "./queries.ts";
import * as queries from "./queries.ts";

const OWN_REPLY = "<!-- convoy: reply";
const MOST_IDS = 100;
const MOST_LOGS = 3;
/** What was read of a pull request is used for this long, unless it shows a change. */
const FRESH_MS = 600_000;
const RED = ["FAILURE", "ERROR", "TIMED_OUT", "CANCELLED", "ACTION_REQUIRED", "STARTUP_FAILURE", "STALE"];

/** The repository on which gh would open a pull request from this checkout. */
export async function githubOfCheckout(where: Where): Promise<Github> {
  // Unlike gh's other commands, this one ignores GH_REPO.
  const named = where.env.GH_REPO ? ["--", where.env.GH_REPO] : [];
  const { url } = await gh(["repo", "view", "--json", "url", ...named], z.object({ url: z.url() }), where);
  return new Github(url, where);
}

function toPullRequest(state: State): PullRequest {
  const { id, url, isDraft, headRefOid: head, mergeable, mergeStateStatus, reviewDecision } = state;
  const rollup = state.commits.nodes.find(({ commit }) => commit.oid === head)?.commit.statusCheckRollup?.state;
  const reviews = state.latestOpinionatedReviews.nodes;
  return {
    ...{ id, url, isDraft, head, merged: state.mergeCommit?.oid },
    state: ({ OPEN: "open", MERGED: "merged", CLOSED: "closed" } as const)[state.state],
    base: state.baseRef?.target?.oid,
    isBehind: mergeable === "CONFLICTING" || mergeStateStatus === "BEHIND",
    isMergeable: mergeable === "MERGEABLE" && ["CLEAN", "HAS_HOOKS"].includes(mergeStateStatus),
    ci: !rollup ? "none" : rollup === "SUCCESS" ? "green" : RED.includes(rollup) ? "red" : "pending",
    isApproved:
      (reviewDecision ?? "APPROVED") === "APPROVED" &&
      reviews.some((review) => review.state === "APPROVED" && review.commit?.oid === head) &&
      reviews.every((review) => review.state !== "CHANGES_REQUESTED"),
  };
}

type Placed = Said & Pick<Remark, "kind" | "thread" | "place">;

export class Github implements Forge {
  readonly repository: string;
  readonly #host: string;
  readonly #names: { owner: string; name: string };
  /** What each pull request looked like at the last look. */
  readonly #looks = new Map<string, string>();
  readonly #read = new Map<string, { look: string | undefined; at: number; remarks: Remark[] }>();

  /** `url` is that of the repository, or of anything in it. */
  constructor(
    url: string,
    private readonly where: Where,
  ) {
    const { host, pathname } = new URL(url);
    const [, owner = "", name = ""] = pathname.split("/");
    [this.#host, this.#names, this.repository] = [host, { owner, name }, `${owner}/${name}`];
  }

  async propose({ head, base, title, body, draft }: Proposal): Promise<Pick<PullRequest, "id" | "url">> {
    const [owner = "", branch = ""] = head.split(":");
    const { repository } = await this.#ask(queries.OPEN_OF_BRANCH, { ...this.#names, branch });
    const isOwner = (login?: string): boolean => login?.toLowerCase() === owner.toLowerCase();
    const open = repository.pullRequests.nodes.find(({ headRepositoryOwner }) => isOwner(headRepositoryOwner?.login));
    if (open)
      await this.#ask(queries.UPDATE, { input: { pullRequestId: open.id, body: body(open.body), baseRefName: base } });
    if (open) return { id: open.id, url: open.url };
    const headRefName = isOwner(this.#names.owner) ? branch : head;
    const input = { repositoryId: repository.id, baseRefName: base, headRefName, title, body: body(""), draft };
    return (await this.#ask(queries.CREATE, { input })).createPullRequest.pullRequest;
  }

  async look(ids: string[]): Promise<PullRequest[]> {
    const states: State[] = [];
    for (let at = 0; at < ids.length; at += MOST_IDS)
      states.push(
        ...(await this.#ask(queries.STATES, { ids: ids.slice(at, at + MOST_IDS) })).nodes.flatMap(
          (state) => state ?? [],
        ),
      );
    for (const state of states) this.#looks.set(state.id, JSON.stringify(state));
    return states.map(toPullRequest);
  }

  async remarks({ id }: PullRequest, bots: string[]): Promise<Remark[]> {
    const [look, known] = [this.#looks.get(id), this.#read.get(id)];
    if (known && known.look === look && performance.now() - known.at < FRESH_MS) return known.remarks;
    const writers = new Map<string, boolean>();
    const remarks: Remark[] = [];
    for (const { author, viewerDidAuthor, state, ...said } of await this.#allSaid(id)) {
      // The user sees their own review before they have sent it.
      if (state === "PENDING" || (viewerDidAuthor && said.body.startsWith(OWN_REPLY))) continue;
      const { login = "ghost", __typename: type } = author ?? {};
      if (type === "User" && !writers.has(login)) writers.set(login, await this.#mayWrite(login));
      const isNamed = bots.some((bot) => bot.replace(/\[bot]$/, "").toLowerCase() === login.toLowerCase());
      remarks.push({
        ...said,
        author: login,
        isBot: type === "Bot",
        isTrusted: type === "Bot" ? isNamed : type === "User" && writers.get(login) === true,
      });
    }
    this.#read.set(id, { look, at: performance.now(), remarks });
    return remarks;
  }

  async #allSaid(id: string): Promise<Placed[]> {
    const reviews = await this.#all(queries.REVIEWS, { id });
    // An approval takes back all that its author asked for before it.
    const approvedAt = new Map(
      reviews.flatMap(({ author, state }, at) => (state === "APPROVED" ? [[author?.login, at]] : [])),
    );
    const standing = reviews.filter(
      ({ author, state }, at) => state !== "DISMISSED" && at > (approvedAt.get(author?.login) ?? -1),
    );
    const all: Placed[] = [
      ...standing.map((said): Placed => ({ ...said, kind: said.state === "CHANGES_REQUESTED" ? "changes" : "review" })),
      ...(await this.#all(queries.COMMENTS, { id })).map((said): Placed => ({ ...said, kind: "comment" })),
    ];
    for (const { id: thread, isResolved, path, line, originalLine, comments } of await this.#all(queries.THREADS, {
      id,
    })) {
      if (isResolved) continue;
      const place = [path, line ?? originalLine].filter(Boolean).join(":");
      const whole = comments.pageInfo.hasNextPage ? await this.#all(queries.THREAD, { id: thread }) : comments.nodes;
      all.push(...whole.map((said): Placed => ({ ...said, kind: "thread", thread, place })));
    }
    return all;
  }

  async #mayWrite(login: string): Promise<boolean> {
    const path = `collaborators/${encodeURIComponent(login)}/permission`;
    const answer = await gh(this.#rest(path), z.object({ permission: z.string() }), this.where).catch(unlessRefused);
    return answer?.permission === "admin" || answer?.permission === "write";
  }

  async failures({ head: commit }: PullRequest): Promise<{ name: string; log: string }[]> {
    const checks = await this.#all(queries.CHECKS, { ...this.#names, commit });
    // One job's failure often cancels its siblings, whose logs say nothing.
    const red = checks
      .filter(({ conclusion, state }) => RED.includes(conclusion ?? state ?? ""))
      .sort((a, b) => Number(a.conclusion === "CANCELLED") - Number(b.conclusion === "CANCELLED"));
    const failures = [];
    for (const { name, conclusion, state, job, summary, link } of red.slice(0, MOST_LOGS)) {
      // Only a job of GitHub Actions has a log.
      const log = job
        ? await ghText(this.#rest(`actions/jobs/${job}/logs`), this.where).catch(() => undefined)
        : undefined;
      failures.push({
        name: [name, (conclusion ?? state)?.toLowerCase(), link].filter(Boolean).join(", "),
        log: log ? tellingPart(log) : (summary ?? ""),
      });
    }
    return failures;
  }

  async reply(thread: string, round: string, text: string): Promise<void> {
    const mark = `${OWN_REPLY} ${round} -->`;
    // A thread may have been deleted meanwhile.
    const said = await this.#all(queries.THREAD, { id: thread }).catch(unlessRefused);
    if (!said || said.some(({ body, viewerDidAuthor }) => viewerDidAuthor && body.startsWith(mark))) return;
    await this.#ask(queries.REPLY, { input: { pullRequestReviewThreadId: thread, body: `${mark}\n${text}` } });
  }

  async merge({ id, head }: PullRequest, squash: boolean): Promise<void> {
    const { mergeCommitAllowed, squashMergeAllowed } = (await this.#ask(queries.MERGE_METHODS, this.#names)).repository;
    const mergeMethod = squash ? "SQUASH" : mergeCommitAllowed ? "MERGE" : squashMergeAllowed ? "SQUASH" : "REBASE";
    await this.#ask(queries.MERGE, { input: { pullRequestId: id, expectedHeadOid: head, mergeMethod } });
  }

  #rest(path: string): string[] {
    return ["api", "--hostname", this.#host, `repos/${this.repository}/${path}`];
  }

  async #ask<T>({ text, schema }: Query<T>, variables: object): Promise<T> {
    const args = ["api", "--hostname", this.#host, "graphql", "--input", "-"];
    const answer = z.pipe(
      z.object({ data: z.unknown() }),
      z.transform(({ data }) => data),
    );
    return gh(args, z.pipe(answer, schema), this.where, JSON.stringify({ query: text, variables }));
  }

  async #all<T>(query: Query<Page<T>>, variables: object, after?: string | null): Promise<T[]> {
    const { nodes, pageInfo } = await this.#ask(query, { ...variables, after });
    return pageInfo.hasNextPage ? [...nodes, ...(await this.#all(query, variables, pageInfo.endCursor))] : nodes;
  }
}

export function unlessRefused(error: unknown): undefined {
  if (!(error instanceof GithubError && error.isRefusal)) throw error;
}
