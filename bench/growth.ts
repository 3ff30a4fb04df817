import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BIN } from "../test/support/places.ts";
import { atMost, cpuMsIn, row, sideBySide } from "./measure.ts";
import { stepsOf, Workspace } from "./workspace.ts";

const printing = (bytes: number) => `head -c ${bytes} /dev/zero | tr '\\0' x`;
const size = (bytes: number) => (bytes < 1e6 ? `${(bytes / 1e3).toFixed(0)} KB` : `${(bytes / 1e6).toFixed(2)} MB`);
const convoyFile = ({ dir }: Workspace, mol: string) => join(dir, ".convoy/state/open", `${mol}.jsonl`);

export function joining() {
  const workspace = new Workspace();
  const config = join(workspace.env.HOME, ".config", "convoy");
  mkdirSync(config, { recursive: true });
  const command = ["sh", "-c", "cat > ~/prompt; convoy ask 'Go on?'"];
  writeFileSync(join(config, "config.toml"), `agents.own.command = ${JSON.stringify(command)}`);
  const parts = stepsOf(1000, () => ({ convoy: { run: printing(15_900) } }));
  workspace.pour([...parts, { id: "join", title: "Join", needs: parts.map(({ id }) => id) }]);
  workspace.convoy("run", "--quiet");
  workspace.convoy("approve", "--note", "Yes", JSON.parse(workspace.convoy("next")).step.id);
  const [prompt, answer] = [statSync(join(workspace.env.HOME, "prompt")).size, workspace.convoy("next").length];
  const isMet = Math.max(prompt, answer) < 100_000;
  row(
    "a step that joins 1,000 results of 16 KB: its prompt, and `next`",
    `${size(prompt)} and ${size(answer)}`,
    "",
    "",
    "under 100 KB",
    isMet,
  );
}

export function history() {
  const [half, whole] = [60, 120].map((attempts) => {
    const workspace = new Workspace();
    const mol = workspace.pour(stepsOf(1, () => ({ convoy: { attempts, run: `${printing(3900)}; false` } })));
    workspace.run("sh", "-c", `node ${BIN} run --quiet --retry-delay 0; test $? = 1`);
    return statSync(convoyFile(workspace, mol)).size;
  });
  row(
    "the file of a step that fails 120 times, with 4 KB of output",
    size(whole),
    `${size(half)}, at 60`,
    `${(whole / half).toFixed(2)} times`,
    "linear, and under 2 MB",
    whole < 2e6 && whole / half < 2.2,
  );
}

export function convoys() {
  const cpuOf = (length: number) => {
    const workspace = new Workspace();
    const [first, second] = stepsOf(2, (index) => ({ needs: index ? ["s0"] : [], convoy: { run: "true" } }));
    for (let count = 0; count < length; count++)
      workspace.pour([first, second, { id: "gate", title: "Go on?", type: "human", needs: ["s1"] }]);
    const script = `node ${BIN} run --open --quiet --jobs 2 > /dev/null; cat /proc/$$/stat`;
    return cpuMsIn(workspace.run("sh", "-c", script)).children;
  };
  atMost(4.5, "the CPU of `run --open`, over 100 convoys", cpuOf(100), "over 25", cpuOf(25));
}

export async function memory() {
  const workspace = new Workspace();
  const steps = stepsOf(60, () => ({ convoy: { run: printing(15_900) } }));
  workspace.pour(steps);
  const run = workspace.start("run", "--open", "--follow", "--quiet");
  const after = (count: number) => {
    for (let each = 0; each < count; each++) workspace.convoy("wait", workspace.pour(steps));
    return Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${run.child.pid}/status`, "utf8"))[1]) / 1000;
  };
  const [early, late] = [after(20), after(40)];
  run.kill();
  const each = (late - early) / 40;
  row(
    "the memory of `run --follow`, after 60 convoys with 1 MB of results each",
    `${late.toFixed(0)} MB`,
    `${early.toFixed(0)} MB, after 20`,
    `${each.toFixed(2)} MB for each`,
    "flat",
    each < 0.25,
  );
}

export async function refusing() {
  const workspace = new Workspace();
  const loop = (more, body) => [{ id: "loop", title: "Loop", loop: { ...more, body } }];
  const refusalOf = (name: string, steps) => {
    writeFileSync(join(workspace.top, name), JSON.stringify({ formula: "bench", steps }));
    return () => workspace.run("sh", "-c", `node ${BIN} pour ../${name} 2> /dev/null; test $? = 1`);
  };
  const { range, other } = await sideBySide(11, {
    range: refusalOf("range.json", loop({ count: 9999 }, loop({ range: "1..9^9^9" }, stepsOf(1)))),
    other: refusalOf(
      "other.json",
      stepsOf(1, () => ({ needs: ["absent"] })),
    ),
  });
  atMost(1.2, "refusing an absurd range, in a loop of 9,999", range, "an unknown need", other);
}
