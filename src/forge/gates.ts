import * as z from "zod/mini";
import type { Await } from "../core/model/bead.ts";
import type { GitFacts } from "../core/model/caller.ts";
import { shortCommit } from "../core/text/wording.ts";
import { type GithubReport, type GithubSubject, namesOne } from "../core/transitions/github.ts";
import { gh, type Where } from "./gh.ts";

const RUN_FIELDS = "databaseId,status,conclusion,createdAt,url,headSha,event";
const PULL_REQUEST_FIELDS = "state,url,headRefOid,commits,mergeCommit,mergedAt,baseRefName";
/** gh pages up to this many, which is all that GitHub gives for one search. */
const MOST_RUNS = 1000;

const runSchema = z.object({
  databaseId: z.number(),
  status: z.string(),
  conclusion: z.nullish(z.string()),
  createdAt: z.string(),
  url: z.optional(z.string()),
  headSha: z.optional(z.string()),
  event: z.optional(z.string()),
});
type Run = z.infer<typeof runSchema>;
const commitSchema = z.object({ oid: z.string() });
const pullRequestSchema = z.object({
  state: z.string(),
  url: z.optional(z.string()),
  headRefOid: z.optional(z.string()),
  commits: z.optional(z.array(commitSchema)),
  mergeCommit: z.nullish(commitSchema),
  mergedAt: z.nullish(z.string()),
  baseRefName: z.optional(z.string()),
});

export function askGithub(
  { type, id }: Await,
  subject: GithubSubject,
  git: GitFacts,
  where: Where,
): Promise<GithubReport> {
  return type === "gh:pr" ? askAboutPullRequest(id, subject, git, where) : askAboutRuns(id, subject, where);
}

const repoFlag = ({ repo }: GithubSubject): string[] => (repo ? [`--repo=${repo}`] : []);
const short = ({ commits: [own = ""] }: GithubSubject): string => `the commit ${shortCommit(own)}`;

async function askAboutPullRequest(
  id: string,
  subject: GithubSubject,
  git: GitFacts,
  where: Where,
): Promise<GithubReport> {
  const args = ["pr", "view", ...repoFlag(subject), "--json", PULL_REQUEST_FIELDS, "--", id];
  const {
    state,
    url = id,
    headRefOid: head,
    commits = [],
    mergeCommit,
    mergedAt,
    baseRefName: base,
  } = await gh(args, pullRequestSchema, where);
  const name = `The pull request ${url}`;
  if (state !== "MERGED" && state !== "CLOSED") return { state: "pending", text: `${name} is still open.` };
  const [own] = subject.commits;
  // gh lists only the first hundred commits, so git is asked too.
  const holdsOwn =
    !own ||
    [head, mergeCommit?.oid, ...commits.map(({ oid }) => oid)].includes(own) ||
    (head && !subject.hasChanged && git.contains(head, own)) ||
    isPulledSince(mergeCommit?.oid, mergedAt, subject, git);
  if (!holdsOwn || Date.parse(mergedAt ?? "") < subject.notBefore) {
    // A branch may yet get another pull request.
    return {
      state: namesOne(id) ? "failed" : "pending",
      isAmiss: !namesOne(id),
      text: `${name} is ${state.toLowerCase()}, and does not hold this convoy's work${own ? `, ${short(subject)}` : ""}.`,
    };
  }
  if (state === "CLOSED") return { state: "failed", text: `${name} was closed without a merge.` };
  return { state: "passed", text: `${name} was merged.`, merged: mergeCommit?.oid, base };
}

/** After a pull, the checkout's commit is newer than the merge, and has nothing that is not pushed. */
function isPulledSince(
  merge: string | undefined,
  at: string | null | undefined,
  subject: GithubSubject,
  git: GitFacts,
): boolean {
  const [own = ""] = subject.commits;
  return Boolean(
    merge && Date.parse(at ?? "") >= subject.workFrom && git.contains(own, merge) && git.contains("@{upstream}", own),
  );
}

async function askAboutRuns(id: string, subject: GithubSubject, where: Where): Promise<GithubReport> {
  const { commits, notBefore } = subject;
  const isOwn = ({ headSha = "" }: Run): boolean => commits.length === 0 || commits.includes(headSha);
  const flags = [...repoFlag(subject), "--json", RUN_FIELDS];
  if (/^\d+$/.test(id)) {
    const run = await gh(["run", "view", id, ...flags], runSchema, where);
    return isOwn(run) ? reportOn([run]) : { state: "failed", text: `${nameOfRun(run)} is not of ${short(subject)}.` };
  }
  const runs: Run[] = [];
  for (const filter of commits.length > 0 ? commits.map((commit) => ["--commit", commit]) : [[]]) {
    const limit = String(filter.length > 0 ? MOST_RUNS : 20);
    runs.push(
      ...(await gh(
        ["run", "list", `--workflow=${id}`, ...filter, "--limit", limit, ...flags],
        z.array(runSchema),
        where,
      )),
    );
  }
  const own = runs.filter((run) => isOwn(run) && Date.parse(run.createdAt) >= notBefore);
  own.sort((a, b) => Date.parse(a.createdAt) - Date.parse(b.createdAt));
  // A push and a pull request each start a run. The newest of each counts, and one that was skipped tested nothing.
  const newest = [...new Map(own.map((run) => [commits.length > 0 && `${run.headSha} ${run.event}`, run])).values()];
  const ran = newest.filter(({ conclusion }) => conclusion !== "skipped");
  if (newest.length > 0) return reportOn(ran.length > 0 ? ran : newest);
  return {
    state: "pending",
    isAmiss: commits.length > 0,
    text: `No run of ${id} has begun${commits.length > 0 ? ` on ${short(subject)}` : ""}.`,
  };
}

const nameOfRun = ({ url, databaseId }: Run): string => `The run ${url ?? databaseId}`;

function reportOn(runs: Run[]): GithubReport {
  const text = (some: Run[]): string =>
    some
      .map(
        (run) => `${nameOfRun(run)} ${run.status === "completed" ? `ended in ${run.conclusion}` : `is ${run.status}`}.`,
      )
      .join(" ");
  const red = runs.filter(({ status, conclusion }) => status === "completed" && conclusion !== "success");
  if (red.length > 0) return { state: "failed", text: text(red) };
  return { state: runs.every(({ status }) => status === "completed") ? "passed" : "pending", text: text(runs) };
}
