import { expect, test } from "vitest";
import { chanceFor } from "../soak/chance.ts";
import { isolated, steeredRepository } from "../support/repository.ts";
import { SLOW, succeeded } from "../support/rig.ts";
import { startRun } from "../support/steering.ts";

const SEEDS = process.env.CONVOY_TEST_SEED ? process.env.CONVOY_TEST_SEED.split(",").map(Number) : [1, 2, 3];
const KEYS = ["a", "b", "c"];
const MOVES_EACH = 7;

const WRITE = 'echo "$K" > "$K.new"; echo "$K" > "$K.old"; rm -f "$K.gone"';
const COMMIT = "git add -A; git commit -qm $K";
/** An agent writes its change again only after a move that it knows to destroy that. Any move may fail. */
const MOVES = [
  COMMIT,
  "git add -A; git commit -q --amend -m $K",
  "git reset -q --soft $CONVOY_BRANCH",
  "git reset -q --soft main",
  "git reset -q $CONVOY_BRANCH",
  `git reset -q --hard $CONVOY_BRANCH; ${WRITE}`,
  `git reset -q --hard main; ${WRITE}`,
  "git stash -q",
  "git stash -qu",
  "git stash pop -q",
  "git switch -qc side-$K",
  "git switch -qc shared",
  "git switch -q --detach",
  `${COMMIT}; git switch -q feature`,
  `git switch -q feature && { ${COMMIT}; }`,
  `${COMMIT}; git rebase -q $CONVOY_BRANCH || git rebase --abort`,
  `${COMMIT}; git merge -q --no-edit convoy-work/$CONVOY_MOL.4 || git merge --abort`,
  "git worktree add -q --detach nested",
  "git branch -qD feature",
  "git config user.name $K",
  `git clean -qfd; git checkout -q .; ${WRITE}`,
];
/** Nothing can follow these. */
const LAST_MOVES = ["true", "true", "true", "true", "rm -f .git", 'rm -rf "$PWD"'];
const REPAIR = `git worktree remove --force nested; git reset -q; git rm -qf nested; ${WRITE}`;

const USERS = `git config --list; git stash list --format='%H %gs'; git for-each-ref refs/heads | grep -v refs/heads/convoy
  git symbolic-ref HEAD; git status --porcelain; cat README.md`;

test.for(SEEDS)(
  "whatever workers do with git side by side, a complete convoy has just their changes (seed %i)",
  SLOW,
  async (seed) => {
    const { below, pick } = chanceFor(seed, "git");
    const files = Object.fromEntries(
      [...KEYS, "doomed"].flatMap((key) => [
        [`${key}.old`, "old\n"],
        [`${key}.gone`, `${key} is to go\n`],
      ]),
    );
    const { rig, git, fake } = await steeredRepository(files);
    const prepare =
      "git branch feature; git commit -q --allow-empty -m second; echo stashed > README.md; git stash -q; echo edited > README.md";
    const before = succeeded(await rig.sh(`${prepare}; ${USERS}`)).stdout;
    const mol = await rig.pour([...KEYS.map((id) => ({ id })), { id: "doomed", convoy: { attempts: 1 } }], isolated());
    const run = startRun(rig, "--attempts", "4");
    const played: string[] = [];
    const play = (worker, script: string) =>
      played.push(`${worker.key}: ${script}`) && worker.sh(`K=$CONVOY_STEP_KEY; ${script}`);

    const working = [];
    for (const key of [...KEYS, "doomed"]) working.push({ worker: await fake.next(key), left: 1 + below(MOVES_EACH) });
    for (const { worker } of working) await play(worker, WRITE);
    while (working.length > 0) {
      const turn = pick(working);
      const { worker } = turn;
      await play(worker, turn.left-- > 0 ? pick(MOVES) : pick(LAST_MOVES));
      if (turn.left >= 0) continue;
      working.splice(working.indexOf(turn), 1);
      // The run goes on only once this step has ended, so that a seed always plays the same game.
      for (let attempt = worker; attempt; ) {
        const report = attempt.key === "doomed" ? "fail $CONVOY_STEP --reason no" : "done $CONVOY_STEP --result ok";
        await attempt.sh(`cd "$CONVOY_WORKSPACE"; convoy ${report}`);
        await attempt.exit();
        const isOver = async () => ["done", "failed"].includes((await rig.states(mol))[worker.key]);
        const hasNext = () => fake.starts.findLast(({ key }) => key === worker.key) !== attempt;
        await expect.poll(async () => hasNext() || isOver(), { message: played.join("\n") }).toBe(true);
        attempt = hasNext() && (await fake.next(worker.key));
        if (attempt) await play(attempt, REPAIR);
      }
    }
    const { undone } = await run.result();
    const story = `${played.join("\n")}\n${JSON.stringify(undone)}`;
    await rig.ok("skip", "doomed", "--reason", "It never works");
    expect((await rig.ok("next", mol)).state, story).toBe("complete");
    const changes = KEYS.flatMap((key) => [`D\t${key}.gone`, `A\t${key}.new`, `M\t${key}.old`]);
    expect(await git(`diff --no-renames --name-status main convoy/${mol}`), story).toBe(changes.join("\n"));
    expect((await rig.sh(USERS)).stdout, story).toBe(before);
  },
);
