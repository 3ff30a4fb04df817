import { expect, test } from "vitest";
import { backlogRig } from "../support/backlog.ts";
import { onBeads, withAgents } from "../support/rig.ts";
import { keyIn, playing, realAgents, startRun } from "../support/steering.ts";

const USERS_FIELDS = [
  "title",
  "description",
  "design",
  "acceptance_criteria",
  "notes",
  "priority",
  "issue_type",
  "assignee",
  "labels",
  "dependencies",
];

withAgents("a real agent CLI, on a scripted model", () =>
  onBeads("a night's backlog", () => {
    test("twelve issues are drained through a kill -9, and the eleven that pass land and close", {
      timeout: 1_200_000,
    }, async () => {
      const { rig, git, checkout, file, rows } = await backlogRig();
      rig.configure("attempts = 2");
      const issue = (number: number, ...flags: string[]) =>
        file(
          `Issue ${number}`,
          "-d",
          `Text ${number}`,
          "--design",
          "Plain",
          "--acceptance",
          "A file",
          "--notes",
          "None",
          "-l",
          "night",
          ...flags,
        );
      const outer = await file("Shop", "-t", "epic");
      const inner = await file("Basket", "-t", "epic", "--parent", outer);
      const ids = [];
      const add = async (...flags: string[]) => ids.push(await issue(ids.length + 1, ...flags));
      for (const parent of [inner, inner, outer]) await add("--parent", parent);
      // Some versions of bd let only an epic wait for an epic.
      const later = await file("Sale", "-t", "epic", "--deps", outer);
      await add("--parent", later);
      await add();
      for (const need of [4, 5]) await add("--deps", ids[need]);
      await add("--deps", `${ids[3]},${ids[6]}`);
      await add("--assignee", await git("config user.name"));
      await add("-p", "0");
      await add("-t", "bug");
      await add("-p", "1");
      const [hopeless, cut] = [ids[11], ids[5]];
      await realAgents(
        rig,
        ["claude"],
        playing(({ prompt }) => {
          const key = keyIn(prompt);
          const pause = key === cut ? "; mkdir ~/cut && sleep 600" : "";
          return [
            `ls > ${key}.txt; ${key === hopeless ? "touch broken" : "true"}${pause}`,
            `convoy done --result 'Did ${key}'`,
          ];
        }),
      );
      const [before, mine] = [await rows(), await checkout()];

      const first = startRun(rig, "--ready", "--jobs", "2");
      await expect.poll(() => rig.has("../home/cut"), { timeout: 600_000 }).toBe(true);
      first.child.kill("SIGKILL");
      await first.ended;
      await startRun(rig, "--ready", "--jobs", "2").ended;
      expect(await checkout()).toBe(mine);

      const night = await rig.ok("report", "--since", "12h");
      expect([night.failures, night.unmerged.length, night.stuck]).toMatchObject([
        [{ mol: hopeless, cause: expect.stringContaining('"test"') }],
        11,
        [],
      ]);
      await rig.ok("land", "--all");
      const after = await rows();
      expect([...ids, inner, outer].map((id) => after[id].status)).toEqual([
        ...Array(11).fill("closed"),
        "blocked",
        "closed",
        "closed",
      ]);
      expect((await git("ls-files '*.txt'")).split("\n")).toEqual(
        ids
          .slice(0, 11)
          .map((id) => `${id}.txt`)
          .sort(),
      );
      for (const need of ids.slice(0, 7)) expect(rig.read(`${ids[7]}.txt`)).toContain(`${need}.txt`);
      const fields = (all) =>
        Object.values(all)
          .sort((a, b) => (a.id < b.id ? -1 : 1))
          .map((row) => USERS_FIELDS.map((field) => row[field]));
      expect(fields(after)).toEqual(fields(before));
    });
  }),
);
