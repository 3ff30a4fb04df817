import { expect, test } from "vitest";
import { repositoryRig } from "../support/repository.ts";
import { onBothStores, SLOW } from "../support/rig.ts";
import { runToEnd, startRun } from "../support/steering.ts";

const FILES = Array.from({ length: 50 }, (_, index) => `src/file ${index}.txt`);

// A worker that is started again finds its files as it left them, as an agent would.
const AGENT = `cat > /dev/null
case $CONVOY_STEP_KEY in
  list) exec convoy done --result "$(git ls-files src)";;
  fix.25) mkdir ~/midway && sleep 600;;
esac
[ -z "$CONVOY_ITEM" ] || grep -q fixed "$CONVOY_ITEM" || echo fixed >> "$CONVOY_ITEM"
convoy done --result ok`;

onBothStores("the formula sweep", (store) => {
  test("is killed while it grows and again midway, and fixes each of 50 files once", SLOW, async () => {
    const { rig, git } = await repositoryRig(Object.fromEntries(FILES.map((file) => [file, "old\n"])), store);
    rig.configure(`agents.fake = { command = ${JSON.stringify(["/bin/sh", "-c", AGENT])} }`);
    const { mol } = await rig.ok("pour", "sweep", "--var", "change=Fix it");

    if (store === "beads") {
      const half = 'head -n 20 "$2" > "$RIG/half.jsonl"; "$BD" import "$RIG/half.jsonl"';
      rig.injectFault(`[ "$1" = import ] && { ${half}; touch "$HOME/growing"; sleep 600; }`);
      const first = startRun(rig);
      await expect.poll(() => rig.has("../home/growing")).toBe(true);
      first.kill();
      await first.ended;
      rig.injectFault();
    } else {
      // The local store appends a growth in one write, which a crash can leave at any length.
      await rig.ok("claim", "list");
      await rig.ok("done", "list", "--result", FILES.toSorted().join("\n"));
      const file = `.convoy/state/open/${mol}.jsonl`;
      rig.write(file, rig.read(file).slice(0, rig.read(file).indexOf('"key":"fix.20"')));
    }

    const second = startRun(rig, "--jobs", "2");
    await expect.poll(() => rig.has("../home/midway"), { timeout: 900_000 }).toBe(true);
    second.child.kill("SIGKILL");
    await second.ended;
    expect((await runToEnd(rig, "--jobs", "2")).verdict).toBe("complete");
    const changes = await git(`log --no-merges --format= --numstat main..convoy/${mol}`);
    expect(changes.split("\n").filter(Boolean).sort()).toEqual(FILES.map((file) => `1\t0\t${file}`).sort());
    expect(Object.keys(await rig.states(mol))).toHaveLength(53);
  });
});
