import * as z from "zod/mini";

// GitHub's GraphQL, each query beside the shape of its answer.

export interface Query<T> {
  text: string;
  schema: z.ZodMiniType<T>;
}

const query = <T>(text: string, schema: z.ZodMiniType<T>): Query<T> => ({ text, schema });
const listOf = <T extends z.ZodMiniType>(node: T) => z.object({ nodes: z.array(node) });
const commit = z.nullable(z.object({ oid: z.string() }));
const located = z.object({ id: z.string(), url: z.string() });

export const OPEN_OF_BRANCH = query(
  `query($owner: String!, $name: String!, $branch: String!) { repository(owner: $owner, name: $name) { id
    pullRequests(headRefName: $branch, states: OPEN, first: 100) { nodes { id url body headRepositoryOwner { login } } } } }`,
  z.object({
    repository: z.object({
      id: z.string(),
      pullRequests: listOf(
        z.extend(located, { body: z.string(), headRepositoryOwner: z.nullable(z.object({ login: z.string() })) }),
      ),
    }),
  }),
);

export const CREATE = query(
  "mutation($input: CreatePullRequestInput!) { createPullRequest(input: $input) { pullRequest { id url } } }",
  z.object({ createPullRequest: z.object({ pullRequest: located }) }),
);
const mutation = (name: string, input: string) =>
  query(`mutation($input: ${input}!) { ${name}(input: $input) { clientMutationId } }`, z.unknown());
export const UPDATE = mutation("updatePullRequest", "UpdatePullRequestInput");
export const MERGE = mutation("mergePullRequest", "MergePullRequestInput");
export const REPLY = mutation("addPullRequestReviewThreadReply", "AddPullRequestReviewThreadReplyInput");

const stateSchema = z.extend(located, {
  state: z.enum(["OPEN", "MERGED", "CLOSED"]),
  isDraft: z.boolean(),
  headRefOid: z.string(),
  mergeCommit: commit,
  mergeable: z.string(),
  mergeStateStatus: z.string(),
  reviewDecision: z.nullable(z.string()),
  updatedAt: z.string(),
  totalCommentsCount: z.nullable(z.number()),
  baseRef: z.nullable(z.object({ target: commit })),
  latestOpinionatedReviews: listOf(z.object({ state: z.string(), commit })),
  commits: listOf(
    z.object({ commit: z.object({ oid: z.string(), statusCheckRollup: z.nullable(z.object({ state: z.string() })) }) }),
  ),
});
export type State = z.infer<typeof stateSchema>;

export const STATES = query(
  `query($ids: [ID!]!) { nodes(ids: $ids) { ... on PullRequest {
    id url state isDraft headRefOid mergeCommit { oid } mergeable mergeStateStatus reviewDecision updatedAt totalCommentsCount
    baseRef { target { oid } }
    latestOpinionatedReviews(first: 100, writersOnly: true) { nodes { state commit { oid } } }
    commits(last: 1) { nodes { commit { oid statusCheckRollup { state } } } } } } }`,
  z.object({ nodes: z.array(z.nullable(stateSchema)) }),
);

const SAID = "id url body viewerDidAuthor author { login __typename }";
const saidSchema = z.extend(located, {
  body: z.string(),
  viewerDidAuthor: z.boolean(),
  author: z.nullable(z.object({ login: z.string(), __typename: z.string() })),
  state: z.optional(z.string()),
});
export type Said = z.infer<typeof saidSchema>;

export interface Page<T> {
  nodes: T[];
  pageInfo: { hasNextPage: boolean; endCursor: string | null };
}

const PAGE = "pageInfo { hasNextPage endCursor }";
const pageOf = <T>(node: z.ZodMiniType<T>): z.ZodMiniType<Page<T>> =>
  z.object({
    nodes: z.array(node),
    pageInfo: z.object({ hasNextPage: z.boolean(), endCursor: z.nullable(z.string()) }),
  });

function paged<T>(type: string, connection: string, fields: string, node: z.ZodMiniType<T>): Query<Page<T>> {
  return query(
    `query($id: ID!, $after: String) { node(id: $id) { ... on ${type} { page: ${connection}(first: 100, after: $after) { ${PAGE} nodes { ${fields} } } } } }`,
    z.pipe(
      z.object({ node: z.object({ page: pageOf(node) }) }),
      z.transform(({ node: { page } }) => page),
    ),
  );
}

export const COMMENTS = paged("PullRequest", "comments", SAID, saidSchema);
export const REVIEWS = paged("PullRequest", "reviews", `${SAID} state`, saidSchema);
export const THREAD = paged("PullRequestReviewThread", "comments", `${SAID} state`, saidSchema);
export const THREADS = paged(
  "PullRequest",
  "reviewThreads",
  `id isResolved path line originalLine comments(first: 30) { ${PAGE} nodes { ${SAID} state } }`,
  z.object({
    id: z.string(),
    isResolved: z.boolean(),
    path: z.string(),
    line: z.nullable(z.int()),
    originalLine: z.nullable(z.int()),
    comments: pageOf(saidSchema),
  }),
);

const checkSchema = z.object({
  name: z.string(),
  conclusion: z.nullish(z.string()),
  state: z.optional(z.string()),
  job: z.nullish(z.number()),
  summary: z.nullable(z.string()),
  link: z.nullable(z.string()),
});

export const CHECKS = query(
  `query($owner: String!, $name: String!, $commit: GitObjectID!, $after: String) { repository(owner: $owner, name: $name) {
    object(oid: $commit) { ... on Commit { statusCheckRollup { contexts(first: 100, after: $after) { ${PAGE} nodes {
      ... on CheckRun { name conclusion job: databaseId summary link: detailsUrl }
      ... on StatusContext { name: context state summary: description link: targetUrl } } } } } } } }`,
  z.pipe(
    z.object({
      repository: z.object({ object: z.object({ statusCheckRollup: z.object({ contexts: pageOf(checkSchema) }) }) }),
    }),
    z.transform(({ repository }) => repository.object.statusCheckRollup.contexts),
  ),
);

export const MERGE_METHODS = query(
  "query($owner: String!, $name: String!) { repository(owner: $owner, name: $name) { mergeCommitAllowed squashMergeAllowed } }",
  z.object({ repository: z.object({ mergeCommitAllowed: z.boolean(), squashMergeAllowed: z.boolean() }) }),
);
