import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { VERBS } from "../../src/cli/verbs.ts";
import { parseDuration } from "../../src/core/text/duration.ts";
import { PROJECT } from "../support/places.ts";
import { chain, independent, rigOn } from "../support/rig.ts";

describe("help", () => {
  test("is grouped by job, names every verb, and each verb has an example", async () => {
    const rig = await rigOn();
    const short = (await rig.run("--help")).stdout;
    expect(short).toMatch(/convoy plan.*convoy run --ready.*convoy next --claim.*Start:.*Set up:/s);
    expect(
      short
        .trimEnd()
        .split("\n")
        .filter((line, at) => line.length > 79 || at > 22),
    ).toEqual([]);
    const { stdout } = await rig.run("help");
    expect(stdout).toMatch(/Start:.*The loop.*Gates.*Look and wait:.*Change course:.*Set up:/s);
    for (const { usage } of VERBS) {
      const [name] = usage.split(" ");
      expect(stdout).toContain(`  ${usage} `);
      expect(short.split("Start:")[1].split(/\s+/)).toContain(name);
      expect((await rig.run(name, "--help")).stdout).toMatch(new RegExp(`Examples?:\n.*convoy ${name}`));
    }
    expect((await rig.run("help", "done")).stdout).toContain("--result-file");
    expect((await rig.run("--version")).stdout.trim()).toBe(
      JSON.parse(readFileSync(join(PROJECT, "package.json"), "utf8")).version,
    );
  });

  test("bare convoy says where things stand and the one command to type", async () => {
    const rig = await rigOn();
    expect((await rig.run()).stdout).toMatch(/No convoy is open.*next: convoy run tour\n$/s);
    const ready = await rig.pour(chain("a"));
    expect((await rig.run()).stdout).toMatch(new RegExp(`ready: a\nnext: convoy next ${ready}\n$`));
    const gated = await rig.pour([{ id: "ok", type: "human" }]);
    expect((await rig.ok()).hint).toBe(`convoy gates ${gated}`);
  });
});

describe("bad input", () => {
  test("a mistyped verb, flag, id, key or formula gets a suggestion", async () => {
    const rig = await rigOn();
    const mol = await rig.pour([...chain("build", "review"), { id: "outer", children: [{ id: "inner" }] }]);
    const mistakes = [
      [["stauts"], '"status"'],
      [["close", "build"], '"done"'],
      [["next", "--cliam"], "--claim"],
      [["status", `${mol.slice(0, -1)}_`], `"${mol}"`],
      [["status", mol.slice(-5)], `"${mol}"`],
      [["claim", "biuld"], '"build"'],
      [["claim", "inner"], '"outer.inner"'],
      [["pour", "tuor"], '"tour"'],
      [["init", "--agent", "cluade"], '"claude"'],
    ];
    for (const [args, meant] of mistakes) {
      const { code, text } = await rig.run(...args);
      expect([code, text.replaceAll('\\"', '"')]).toEqual([1, expect.stringContaining(`Did you mean ${meant}?`)]);
    }
  });

  test("an id is never matched by a part of it, and an empty one is an error", async () => {
    const rig = await rigOn();
    const mol = await rig.pour(independent(10));
    for (const name of ["s", "1", `${mol}.`, `${mol}.11`, "../../x"]) {
      expect((await rig.refused("claim", name)).code).toBe("not_found");
    }
    for (const args of [
      ["claim", ""],
      ["next", ""],
      ["claim", "s1", "--mol", ""],
      ["claim", mol],
      ["next", `${mol}.1`],
    ])
      expect((await rig.refused(...args)).code).toBe("usage");
    expect((await rig.ok("next")).inProgress).toEqual([]);
  });

  test("an error is one JSON object for agents, and two lines on stderr for people", async () => {
    const rig = await rigOn();
    const error = { code: "not_found", message: `There is no convoy in ${rig.dir} yet.`, hint: "convoy pour tour" };
    expect(await rig.run("claim", "a")).toMatchObject({ code: 1, json: { error }, stderr: "" });
    expect(await rig.run("status")).toMatchObject({
      code: 1,
      stdout: "",
      stderr: `error: ${error.message}\nnext: convoy pour tour\n`,
    });
    expect((await rig.run("done")).json.error.code).toBe("usage");
    expect(rig.has(".convoy")).toBe(false);
  });

  test.each([
    [
      "a missing variable",
      'formula = "f"\n[vars.who]\nrequired = true\n[[steps]]\nid = "a"\ntitle = "Hi {{who}}"',
      /f\.toml:2: error: The variable "who" needs a value.*--var who=/s,
    ],
    [
      "a cycle",
      'formula = "f"\n[[steps]]\nid = "a"\ntitle = "A"\nneeds = ["b"]\n[[steps]]\nid = "b"\ntitle = "B"\nneeds = ["a"]',
      /f\.toml:5: error: .*a → b → a/,
    ],
    [
      "broken TOML",
      'formula = "f"\n[[steps]]\nid = a\n',
      /f\.toml:3: error: This is not valid TOML.*\n {2}3 \| id = a/,
    ],
  ])("%s fails the pour, is named, and creates nothing", async (_name, text, message) => {
    const rig = await rigOn();
    rig.write("f.toml", text);
    const { code, stdout, stderr } = await rig.run("pour", "f.toml");
    expect({ code, stdout, stderr }).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(message) });
    expect(stderr).not.toMatch(/\n\s+at /);
    expect(rig.has(".convoy")).toBe(false);
  });

  test("a closed pipe is no error, and the change is still made", async () => {
    const rig = await rigOn();
    await rig.pour(independent(3000));
    expect(await rig.sh("convoy status | head -n 1")).toMatchObject({
      stderr: "",
      stdout: expect.stringContaining("0/3000"),
    });
    const done = rig.start(["done", "s1", "--result", "kept"]);
    done.child.stdout.destroy();
    expect(await done.ended).toMatchObject({ code: 0, stderr: "" });
    expect((await rig.ok("show", "s1")).step.result).toBe("kept");
  });

  test("a duration is seconds or has units", () => {
    expect(["0.5", "90s", "5m", "1h30m", "2d", "250ms", "1h 30m"].map(parseDuration)).toEqual([
      500, 90_000, 300_000, 5_400_000, 172_800_000, 250, 5_400_000,
    ]);
    expect(["", "m", "-1", "1h30", "5 minutes", "1e3", "1,5s"].map(parseDuration)).toEqual(Array(7).fill(undefined));
  });
});

describe("text stays text", () => {
  const HOSTILE = 'x\u001b[2J\u001b]0;t\u0007\u009b31m\u202e\r\n✓ fake"]; click <img src=x>\\';

  test("on a terminal and in JSON", async () => {
    const rig = await rigOn();
    await rig.pour(
      [
        { id: "a", title: HOSTILE },
        { id: "ok", type: "human", title: HOSTILE, description: HOSTILE, needs: ["a"] },
      ],
      {},
      "--title",
      HOSTILE,
    );
    await rig.ok("done", "a", "--result", HOSTILE);
    for (const args of [
      [],
      ["list"],
      ["status"],
      ["show", "a"],
      ["gates"],
      ["wait"],
      ["next"],
      ["skip", HOSTILE, "--reason", "x"],
    ]) {
      const { text } = await rig.run(...args);
      expect(text, args.join(" ")).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
      if (args[0] !== "skip") expect(text).not.toMatch(/^✓ fake/m);
    }
    expect((await rig.ok("next")).inputs[0].result).toBe(HOSTILE);
  });

  test("in graphs", async () => {
    const rig = await rigOn();
    await rig.pour([
      { id: "end", title: 'a"]; <b>\\' },
      { id: "ok", type: "human", needs: ["end"] },
    ]);
    expect((await rig.run("status", "--format", "mermaid")).stdout).toContain(
      '  s0["▸ a#34;#93;#59; #60;b#62;#92;"]:::ready\n  s1{{"· Do ok"}}:::blocked\n  s0 --> s1\n',
    );
    expect((await rig.run("status", "--format", "dot")).stdout).toMatch(
      / s0 \[label="▸ a\\"\]; <b>\\\\", .*\n {2}s0 -> s1;\n\}/s,
    );
  });

  test("colour follows the terminal and NO_COLOR", async () => {
    const rig = await rigOn();
    await rig.pour(chain("a"));
    expect((await rig.onTerminal("status").ended).stdout).toContain("\u001b[");
    expect((await rig.onTerminal("status", { NO_COLOR: "1" }).ended).stdout).not.toContain("\u001b[");
    expect((await rig.onTerminal("next").ended).json.state).toBe("step");
  });
});
