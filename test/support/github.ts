// A scripted GitHub for the real gh. It runs each query against GitHub's published schema, over a real bare repository.
import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { buildSchema, graphql } from "graphql";
import { onTestFinished } from "vitest";
import { PROJECT } from "./places.ts";
import { gh, type Rig, succeeded } from "./rig.ts";

const HOST = "github.localhost";
const SITE = `http://${HOST}/acme/shop`;
const SCHEMA = join(PROJECT, "node_modules/@octokit/graphql-schema/schema.graphql");
let schema: ReturnType<typeof buildSchema>;

/** Pages are short, so that every list is paged. */
const connection =
  (all: () => object[]) =>
  ({ after = "0", last = 0 }) => {
    const [from, nodes] = [Number(after), all()];
    const pageInfo = { hasNextPage: from + 2 < nodes.length, endCursor: String(from + 2) };
    return { nodes: last ? nodes.slice(-last) : nodes.slice(from, from + 2), pageInfo };
  };

/** Gives the rig's repository the remote `origin`, and gh a login there. `tester` and `maintainer` have write access. */
export async function scriptedGithub(rig: Rig) {
  schema ??= buildSchema(readFileSync(SCHEMA, "utf8"), { assumeValid: true });
  const bare = join(rig.top, "acme", "shop.git");
  succeeded(await rig.sh(`git init -q --bare ${bare}; git remote add origin ${bare}; git push -qu origin main`));
  const options = { cwd: bare, env: rig.env, encoding: "utf8" } as const;
  const git = (...args: string[]) => execFileSync("git", args, options).trim();
  const nodes = new Map();
  const node = (type: string, fields: object) => {
    const id = `${type}_${nodes.size + 1}`;
    return nodes
      .set(id, Object.assign(fields, { __typename: type, id, url: fields.url ?? `${SITE}/pull/1#${id}` }))
      .get(id);
  };
  const github = {
    bare,
    git,
    pulls: [],
    /** The GraphQL of each call, or its path. */
    calls: [] as string[],
    /** By commit. */
    checks: new Map<string, { name: string; conclusion: string | null; log?: string; databaseId: number }[]>(),
    /** Called with each mutation's name, once that has taken effect. */
    onMutation: async (_name: string) => {},
    mergeRefusal: "",
    status: 200,
    /** Sets the one job of a pull request's head. */
    ci(pull, conclusion: string | null, log?: string) {
      github.checks.set(pull.headRefOid(), [{ name: "test", conclusion, log, databaseId: github.checks.size + 1 }]);
    },
  };

  const said = (type: string, login: string, body: string, more = {}) => {
    const author = { __typename: login.endsWith("[bot]") ? "Bot" : "User", login: login.replace("[bot]", "") };
    return node(type, { body, author, viewerDidAuthor: login === "tester", ...more });
  };
  const mergedTree = (pull) =>
    spawnSync("git", ["merge-tree", "--write-tree", pull.baseRefName, pull.headRefOid()], options);
  const commitOf = (oid: string) => {
    const checks = github.checks.get(oid)?.map((check) => ({ __typename: "CheckRun", ...check }));
    const outcomes = checks?.map(({ conclusion }) => conclusion);
    const state = outcomes?.includes("FAILURE") ? "FAILURE" : outcomes?.includes(null) ? "PENDING" : "SUCCESS";
    return { __typename: "Commit", oid, statusCheckRollup: checks && { state, contexts: connection(() => checks) } };
  };

  function open(input) {
    const [reviews, comments, threads] = [[], [], []];
    const pull = node("PullRequest", {
      ...input,
      url: `${SITE}/pull/${github.pulls.length + 1}`,
      state: "OPEN",
      isDraft: input.draft,
      threads,
      headRepositoryOwner: { __typename: "Organization", login: "acme" },
      headRefOid: () => pull.lastHead ?? git("rev-parse", input.headRefName),
      baseRef: () => ({ target: commitOf(git("rev-parse", pull.baseRefName)) }),
      mergeable: () => (mergedTree(pull).status === 0 ? "MERGEABLE" : "CONFLICTING"),
      mergeStateStatus: () => (mergedTree(pull).status === 0 ? "CLEAN" : "DIRTY"),
      updatedAt: "2026-01-01T00:00:00Z",
      totalCommentsCount: () => nodes.size,
      commits: () => ({ nodes: [{ commit: commitOf(pull.headRefOid()) }] }),
      latestOpinionatedReviews: ({ writersOnly }) => {
        const opinions = reviews.filter(
          ({ state, author }) => state !== "COMMENTED" && (!writersOnly || mayWrite(author.login)),
        );
        return { nodes: [...new Map(opinions.map((review) => [review.author.login, review])).values()] };
      },
      reviews: connection(() => reviews),
      comments: connection(() => comments),
      reviewThreads: connection(() => threads),

      review: (login: string, state: string, body = "") =>
        reviews.push(said("PullRequestReview", login, body, { state, commit: { oid: pull.headRefOid() } })),
      comment: (login: string, body: string) => comments[comments.push(said("IssueComment", login, body)) - 1],
      thread(login: string, path: string, line: number, body: string) {
        const all = [];
        const add = (by: string, text: string, state = "SUBMITTED") =>
          all.push(said("PullRequestReviewComment", by, text, { state }));
        add(login, body);
        return threads[
          threads.push(
            node("PullRequestReviewThread", {
              path,
              line,
              isResolved: false,
              all,
              add,
              comments: connection(() => all),
            }),
          ) - 1
        ];
      },
      merge(method = "MERGE") {
        const [base, head] = [git("rev-parse", pull.baseRefName), pull.headRefOid()];
        const parents = method === "MERGE" ? ["-p", base, "-p", head] : ["-p", base];
        const oid = git("commit-tree", ...parents, "-m", pull.title, mergedTree(pull).stdout.trim());
        git("update-ref", `refs/heads/${pull.baseRefName}`, oid, base);
        git("update-ref", `refs/pull/${pull.url.split("/").at(-1)}/head`, head);
        Object.assign(pull, { state: "MERGED", lastHead: head, mergeCommit: { oid } });
      },
    });
    github.pulls.push(pull);
    return pull;
  }
  const mayWrite = (login: string) => ["tester", "maintainer"].includes(login);
  const openOf = (branch: string) =>
    github.pulls.filter((pull) => pull.state === "OPEN" && pull.headRefName === branch);

  const mutations = {
    createPullRequest(input) {
      if (openOf(input.headRefName).length > 0) throw new Error("A pull request already exists.");
      return { pullRequest: open(input) };
    },
    updatePullRequest: ({ pullRequestId, ...changes }) => Object.assign(nodes.get(pullRequestId), changes),
    addPullRequestReviewThreadReply: ({ pullRequestReviewThreadId, body }) =>
      nodes.get(pullRequestReviewThreadId).add("tester", body),
    mergePullRequest({ pullRequestId, expectedHeadOid, mergeMethod }) {
      const pull = nodes.get(pullRequestId);
      if (expectedHeadOid !== pull.headRefOid())
        throw new Error("Head branch was modified. Review and try the merge again.");
      if (github.mergeRefusal || pull.state !== "OPEN")
        throw new Error(github.mergeRefusal || "Pull Request is not mergeable");
      pull.merge(mergeMethod);
    },
  };
  const rootValue = {
    node: ({ id }) => nodes.get(id),
    nodes: ({ ids }) => ids.map((id: string) => nodes.get(id)),
    repository: {
      ...{ id: "Repository_1", url: SITE, mergeCommitAllowed: true, squashMergeAllowed: true },
      pullRequests: ({ headRefName }) => ({ nodes: openOf(headRefName) }),
      object: ({ oid }) => commitOf(oid),
    },
    ...Object.fromEntries(
      Object.entries(mutations).map(([name, mutate]) => [
        name,
        async ({ input }) => {
          const payload = { ...mutate(input) };
          await github.onMutation(name);
          return payload;
        },
      ]),
    ),
  };

  async function answer(path: string, body: string): Promise<[number, unknown]> {
    const { query, variables } = JSON.parse(body || "{}");
    github.calls.push(query ?? path);
    if (github.status !== 200) return [github.status, { message: "Not now" }];
    if (query) return [200, await graphql({ schema, source: query, rootValue, variableValues: variables })];
    const login = /^\/repos\/acme\/shop\/collaborators\/(.+)\/permission$/.exec(path)?.[1];
    if (login) return [200, { permission: mayWrite(login) ? "write" : "read" }];
    const log = [...github.checks.values()]
      .flat()
      .find(({ databaseId }) => path === `/repos/acme/shop/actions/jobs/${databaseId}/logs`)?.log;
    return log ? [200, log] : [404, { message: "Not Found" }];
  }
  const server = createServer(async (request, response) => {
    const [status, body] = await answer(request.url, Buffer.concat(await request.toArray()).toString());
    const isText = typeof body === "string";
    response.writeHead(status, { "content-type": isText ? "text/plain" : "application/json" });
    response.end(isText ? body : JSON.stringify(body));
  });
  const socket = join(rig.top, "github.sock");
  await once(server.listen(socket), "listening");
  onTestFinished(() => void server.close().closeAllConnections());

  symlinkSync(gh, join(rig.bin, "gh"));
  rig.write("../home/.config/gh/config.yml", `version: "1"\nhttp_unix_socket: ${socket}\n`);
  const quiet = { GH_TELEMETRY: "0", DO_NOT_TRACK: "1" };
  Object.assign(rig.env, { GH_HOST: HOST, GH_REPO: `${HOST}/acme/shop`, GH_TOKEN: "made-up-token", ...quiet });
  return github;
}
