import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isolated } from "../support/repository.ts";
import { formulaOf, succeeded } from "../support/rig.ts";

export const MOVES = ["redDone", "closeInBd", "forceOut", "repeatDone", "addBesideGate", "commitByHand"];
const WORK = ["a", "b", "c"];

/** For a run that shares the convoy: its worker does a step as a holder here does. */
export const TREE_AGENT = "r=$(mktemp -u run-XXXXXXXX); printf $r > $CONVOY_STEP_KEY; sleep 1; convoy done --result $r";

/**
 * Holders and a person at a convoy with worktrees, who make each move that could leave wrong work on its branch. Each
 * step writes its result into a file named after it. `call` gives a command's JSON, and nothing if the store is down.
 */
export class TreeGame {
  readonly transcript = [];
  /** When a step was last seen to have been done, or opened again. */
  movedAt = Date.now();
  #done = "";
  /** The branch's tips that a person saw at the gate, and then approved. */
  readonly #approved = new Set<string>();
  readonly #faults = [];
  #texts = 0;
  #added = 0;
  #lastDone: string[];

  static async pour(rig, call, chance, made: Set<string>, wanted: string[]) {
    const work = (id: string) => ({ id, convoy: { checks: ["*"], agent: "tree" } });
    const steps = [
      ...WORK.map(work),
      { id: "ok", type: "human", needs: ["a", "b"], convoy: { max_rework: 99 } },
      { id: "ship", needs: ["ok", "c"], convoy: { run: 'git rev-parse HEAD >> "$HOME/shipped-$CONVOY_MOL"' } },
    ];
    const checks = [{ name: "green", run: "! grep -rsx --exclude=.git red ." }];
    const file = rig.write("../tree.json", formulaOf(steps, isolated({ checks, jobs: 1, agent: "tree" })));
    let mol: string;
    while (!mol) mol = (await call("pour", file))?.mol;
    return new TreeGame(rig, call, chance, made, wanted, mol);
  }

  constructor(
    readonly rig,
    readonly call,
    readonly chance,
    readonly made: Set<string>,
    readonly wanted: string[],
    readonly mol: string,
  ) {}

  /** False once the convoy is complete. */
  async move() {
    const { steps = [], verdict } = (await this.#call("status", this.mol)) ?? {};
    const done = steps.flatMap(({ key, state }) => (state === "done" ? key : [])).join();
    if (verdict && done !== this.#done) [this.#done, this.movedAt] = [done, Date.now()];
    const open = steps.filter(({ state, holder }) => state === "ready" || holder?.startsWith("holder"));
    const step = this.chance.pick(open);
    if (step?.kind === "human") await this.#answer(step);
    else if (step?.kind === "command") await this.#ship(step);
    else if (step) await this.#work(step);
    if (steps.some(({ state }) => state === "failed")) await this.#call("retry", this.mol);
    return verdict !== "complete";
  }

  async #work({ id, key, holder }) {
    if (holder) await this.#call("unclaim", id, "--force");
    let { as, worktree } = await this.#claim(id);
    if (!worktree) return;
    const write = (text: string) => writeFileSync(join(worktree, key), text);
    const report = () => {
      const text = `text-${++this.#texts}`;
      write(text);
      return ["done", id, "--result", text, "--as", as];
    };
    if (this.#wants("redDone")) {
      write("red");
      const { error } = (await this.#call("done", id, "--result", "red", "--as", as)) ?? {};
      if (error?.code === "check_failed") this.made.add("redDone");
    }
    if (this.#wants("closeInBd")) {
      write("red");
      this.transcript.push(`bd close ${id}`);
      if ((await this.rig.sh(`bd close ${id} --force --reason red`)).code === 0) this.made.add("closeInBd");
      const { step } = (await this.#call("show", id)) ?? {};
      if (step?.state === "done") this.#faults.push(`${key} was closed by bd alone`);
    }
    if (this.#wants("forceOut") && (await this.#call("unclaim", id, "--force"))?.step) {
      const [late, old] = [["done", id, "--result", "late", "--as", as], worktree];
      ({ as, worktree } = await this.#claim(id));
      if (!worktree) return;
      writeFileSync(join(old, "late"), "late");
      if ((await this.#call(...late))?.mol) this.#faults.push(`${key} took the done of a holder who was put out`);
      this.made.add("forceOut");
    }
    const done = report();
    if ((await this.#call(...done))?.mol && ["a", "b"].includes(key)) this.#lastDone = done;
  }

  async #claim(id: string) {
    const as = `holder-${++this.#texts}`;
    return { as, worktree: (await this.#call("claim", id, "--as", as))?.worktree };
  }

  /** The person reads the branch, and something may change before the answer. */
  async #answer({ id }) {
    const tip = await this.#git(`rev-parse convoy/${this.mol}`);
    const token = (await this.#call("gates", this.mol))?.gates?.[0]?.token;
    if (!token || tip !== (await this.#git(`rev-parse convoy/${this.mol}`))) return;
    if (this.#lastDone && this.#wants("repeatDone")) {
      if (!(await this.#call("reject", id, "--reason", "again", "--rework", this.#lastDone[1]))?.rework) return;
      const done = this.#lastDone;
      this.#lastDone = undefined;
      if ((await this.#call(...done))?.mol) this.#faults.push("a done that was repeated after a rework was taken");
      return void this.made.add("repeatDone");
    }
    await this.#changeTheWork();
    const answer = await this.#call("approve", id, "--token", token);
    if (!answer?.error) this.#approved.add(tip);
  }

  async #ship({ id }) {
    await this.#changeTheWork();
    await this.#call("exec", id);
  }

  async #changeTheWork() {
    if (this.#wants("addBesideGate")) {
      const key = `added${++this.#added}`;
      const { step } = (await this.#call("add", key, "--mol", this.mol)) ?? {};
      if (step) await this.#work(step);
      if (step) this.made.add("addBesideGate");
    } else if (this.#wants("commitByHand")) {
      const ref = `refs/heads/convoy/${this.mol}`;
      this.transcript.push("git commit");
      await this.rig.sh(
        `old=$(git rev-parse ${ref}); git update-ref ${ref} $(git commit-tree -p $old -m mine $old^{tree}) $old`,
      );
      this.made.add("commitByHand");
    }
  }

  /** A move that has yet to be made is likely, and the others are rare enough for the convoy to end. */
  #wants = (move: string) => this.wanted.includes(move) && this.chance.oneIn(this.made.has(move) ? 6 : 2);

  #call(...args: string[]) {
    this.transcript.push(`convoy ${args.join(" ")}`);
    return this.call(...args);
  }

  #git = async (line: string) => succeeded(await this.rig.sh(`git ${line}`)).stdout.trim();

  shipped() {
    const file = join(this.rig.env.HOME, `shipped-${this.mol}`);
    return existsSync(file) ? readFileSync(file, "utf8").trim().split("\n") : [];
  }

  /** Judged from the store and from git, while nobody is at work. */
  async violations() {
    const { steps, branch } = await this.call("status", this.mol);
    if ((await this.rig.sh(`git rev-parse --verify ${branch}`)).code !== 0) return this.#faults;
    const lines = (await this.rig.sh(`git grep -e '' ${branch} -- ':!README.md'`)).stdout.split("\n").filter(Boolean);
    const files = new Map(lines.map((line) => line.split(":").slice(1) as [string, string]));
    const everWritten = await this.#git(`log -p --format= main..${branch}`);
    return [
      ...this.#faults,
      ...steps
        .filter(
          ({ kind, state, key, result }) =>
            kind === "agent" && state === "done" && result.split(" ").at(-1) !== files.get(key),
        )
        .map(({ key, result }) => `${key} closed with "${result}", and the branch has "${files.get(key)}"`),
      ...(everWritten.match(/^\+(?:red|late)$/gm) ?? []).map((line) => `${line} reached the branch`),
      ...this.shipped().flatMap((commit) =>
        this.#approved.has(commit) ? [] : `${commit} was shipped, and never approved`,
      ),
    ];
  }
}
