import { describe, expect, test } from "vitest";
import { missing, rigOn } from "../support/rig.ts";
import { inTmux } from "../support/tmux.ts";

const STEPS = [
  { id: "build", title: "$(touch ran) `touch ran`: \u001b[2J" },
  { id: "bundle", needs: ["build"] },
  { id: "review", type: "human" },
];

test("it offers what fits the verb now, by key or with several convoys by id, and never fails", async () => {
  const rig = await rigOn();
  const offered = async (...words: string[]) => {
    const { code, stdout, stderr } = await rig.run("completion", "bash", "--", ...words);
    expect([code, stderr]).toEqual([0, ""]);
    return stdout.split("\n").flatMap((line) => line.split("\t")[0] || []);
  };
  expect(await offered("claim", "")).toEqual([]);
  const first = await rig.pour(STEPS);
  expect(await offered("claim", "")).toEqual(["build"]);
  expect(await offered("show", "b")).toEqual(["build", "bundle"]);
  expect(await offered("show", `${first}.2`)).toEqual([`${first}.2`]);
  expect(await offered("add", "Title", "--key", "x", "--needs=bun")).toEqual(["--needs=bundle"]);
  expect([await offered("skip", ""), await offered("stop", ""), await offered("retry", "")]).toEqual([
    ["build"],
    [],
    [],
  ]);
  expect(await offered("run", "tour", "--var", "")).toEqual(["name="]);
  expect(await offered("wait", "--until", "")).toEqual(["settled", "ready", "complete"]);
  const second = await rig.pour(STEPS);
  expect(await offered("approve", "")).toEqual([`${first}.3`, `${second}.3`]);
  expect(await offered("approve", "--mol", second, "")).toEqual(["review"]);
  expect(await offered("-C", "nowhere", "status", "")).toEqual([]);
  rig.write(".convoy/config.toml", "broken =");
  expect([await offered("status", ""), await offered("stat")]).toEqual([[], ["status"]]);
});

const SHELLS = {
  bash: [["bash", "--norc"], 'eval "$(convoy completion bash)"'],
  zsh: [["zsh", "-f"], 'autoload -U compinit; compinit -uD; eval "$(convoy completion zsh)"'],
  fish: [["fish", "--no-config", "--private"], "set fish_autosuggestion_enabled 0; convoy completion fish | source"],
} as const;

describe.each(Object.entries(SHELLS))("in %s", (name, [shell, setUp]) => {
  test.skipIf(missing.includes(name) || missing.includes("tmux"))(
    "Tab completes verbs, flags, live names and files",
    async () => {
      const rig = await rigOn();
      const mol = await rig.pour(STEPS);
      rig.write("my plans/plan.toml", "");
      const { press, type, shows } = await inTmux(rig, [...shell], [120, 24]);
      await press(`${setUp}; echo set-$(echo up)`, "Enter");
      await shows("set-up");
      for (const [typed, completed] of [
        ["appr", "approve"],
        ["approve ", "approve review"],
        ["claim b", "claim build"],
        ["cancel ", `cancel ${mol}`],
        ["pour bugf", "pour bugfix"],
        ["pour tour --var n", "pour tour --var name="],
        ["wait --until=re", "wait --until=ready"],
        ["validate ./my", "validate ./my\\ plans/"],
      ]) {
        await type(`convoy ${typed}`);
        await press("Tab");
        await shows(`convoy ${completed}`);
        await press("C-u");
      }
      expect(rig.has("ran")).toBe(false);
    },
  );
});
