import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { VERBS } from "../../src/cli/verbs.ts";
import { SETTINGS } from "../../src/core/settings/settings.ts";
import { EXIT_CODES } from "../../src/core/text/errors.ts";
import { PROJECT } from "../support/places.ts";
import { onAnyStore, rigOn, succeeded } from "../support/rig.ts";

const SKILL = "skills/convoy/SKILL.md";
const read = (file: string) => readFileSync(join(PROJECT, file), "utf8");
const blocks = (file: string, language: string) =>
  [...read(file).matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))].map(([, body]) => body);

onAnyStore("the README", (store) => {
  test("every command runs, exits as it says, and prints what it shows", async () => {
    const rig = await rigOn(store);
    const commands = blocks("README.md", "console").join("").split(/^\$ /m).slice(1);
    expect(commands.length).toBeGreaterThan(4);
    for (const [line, ...shown] of commands.map((command) => command.trimEnd().split("\n"))) {
      const { code, text } = await rig.sh(line);
      expect({ line, code, text }).toEqual({
        line,
        code: Number(/# exits (\d)/.exec(line)?.[1] ?? 0),
        text: expect.stringContaining(shown.join("\n")),
      });
    }
  });
});

test("every command that the skill shows runs, in a convoy where it applies", async () => {
  const rig = await rigOn();
  const unused = new Set(blocks(SKILL, "sh").join("").trim().split("\n"));
  const names = { MOL: "", STEP: "", GATE: "", TOKEN: "" };
  const follow = async (pattern: RegExp) => {
    const line = blocks(SKILL, "sh")
      .join("")
      .split("\n")
      .find((each) => pattern.test(each));
    unused.delete(line);
    const result = succeeded(await rig.sh(line.replace(/\b(?:MOL|STEP|GATE|TOKEN)\b/g, (name) => names[name])));
    const step = result.stdout.startsWith("{") ? result.json.step : undefined;
    if (step) names[step.kind === "human" ? "GATE" : "STEP"] = step.id;
    names.TOKEN = /--token (\w+)/.exec(result.stdout)?.[1] ?? names.TOKEN;
    return result;
  };

  names.MOL = (await follow(/^convoy pour/)).stdout.trim();
  await follow(/^convoy next MOL --claim +#/);
  await follow(/^convoy exec/);
  await follow(/^convoy exec/);
  expect((await follow(/^convoy next MOL$/)).json.inProgress).toMatchObject([{ key: "greet", mine: true }]);
  expect((await follow(/^convoy show/)).stdout).toContain("Today is");
  expect((await follow(/^convoy exec/)).json.state).toBe("gate");
  await follow(/^convoy reject/);
  await follow(/^convoy wait/);
  await follow(/^convoy next MOL --claim +#/);
  await follow(/^convoy add/);
  await follow(/^convoy list/);
  await follow(/^convoy next MOL --claim +#/);
  expect((await follow(/^convoy done/)).json.inProgress).toMatchObject([{ key: "greet", mine: true }]);
  await follow(/^convoy ask/);
  await follow(/^convoy next MOL$/);
  await follow(/^convoy approve/);
  await follow(/^convoy next MOL --claim +#/);
  await follow(/^convoy fail/);
  await rig.ok("retry");
  expect((await follow(/--as/)).json.step).toMatchObject({ key: "greet", holder: "reviewer-1" });
  expect([...unused]).toEqual([]);
});

test("the skill has the front matter of the Agent Skills format, and stays short", () => {
  expect(read(SKILL)).toMatch(/^---\nname: convoy\ndescription: [^\n:]{20,1024}\n(?:\w+: [^\n:]+\n)*---\n/);
  expect(read(SKILL).length).toBeLessThan(4900);
});

test("the reference names every verb, flag, error code and setting", () => {
  const reference = readdirSync(join(PROJECT, "docs"))
    .filter((page) => page.endsWith(".md"))
    .map((page) => read(`docs/${page}`))
    .join();
  const verbs = VERBS.flatMap(({ usage, flags = [] }) => [
    `\`${usage.split(" ")[0]}`,
    ...flags.map((flag) => /--[\w-]+/.exec(flag.flags)[0]),
  ]);
  const terms = [...verbs, ...[...Object.keys(EXIT_CODES), ...Object.keys(SETTINGS)].map((term) => `\`${term}\``)];
  expect(terms.filter((term) => !reference.includes(term))).toEqual([]);
});

test("every formula in the docs and every built-in one is valid, with no warning", async () => {
  const rig = await rigOn();
  const names = ["formulas", "checks", "growing"]
    .flatMap((page) => blocks(`docs/${page}.md`, "toml"))
    .map((text) => {
      const [, name] = /^formula = "(.+)"/.exec(text);
      rig.write(`.convoy/formulas/${name}.formula.toml`, text);
      return name;
    });
  const { json } = await rig.run(
    "validate",
    ...names,
    ...readdirSync(join(PROJECT, "formulas")).map((file) => file.split(".")[0]),
    "--strict",
    "--json",
  );
  expect(json.formulas.flatMap(({ problems }) => problems)).toEqual([]);
  const keys = async (name: string) => (await rig.ok("pour", name, "--dry-run")).steps.map(({ key }) => key);
  expect(await keys("rounds")).toEqual(["polish.iter1.edit", "polish.iter2.edit", "polish.iter3.edit", "print"]);
  expect(await keys("careful-report")).toEqual([
    "numbers",
    "quotes",
    "write.draft",
    "write.edit",
    "write.edit.log",
    "check",
  ]);
});

test("every config that the docs show is valid", async () => {
  const rig = await rigOn();
  for (const config of ["run", "agents", "planning"].flatMap((page) => blocks(`docs/${page}.md`, "toml"))) {
    rig.write(".convoy/config.toml", config);
    expect((await rig.run("list")).stderr).toBe("");
  }
});

test("every link in the docs leads somewhere", () => {
  const pages = [
    "README.md",
    "CONTRIBUTING.md",
    ...readdirSync(join(PROJECT, "docs"))
      .filter((page) => page.endsWith(".md"))
      .map((page) => `docs/${page}`),
  ];
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https:)([^)#]*)(?:#([^)]+))?\)/g)]
      .filter(([, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        if (!existsSync(join(PROJECT, target))) return true;
        const anchors = anchor
          ? read(target)
              .match(/(?<=^#+ ).+/gm)
              .map((heading) =>
                heading
                  .toLowerCase()
                  .replace(/[^\w -]/g, "")
                  .replaceAll(" ", "-"),
              )
          : [];
        return anchor !== undefined && !anchors.includes(anchor);
      })
      .map(([link]) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});
