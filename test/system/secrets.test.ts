import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { maskFor } from "../../src/system/secrets.ts";
import { isolated, steeredRepository } from "../support/repository.ts";
import { formulaOf, rigOn, rulesOn } from "../support/rig.ts";
import { startRun } from "../support/steering.ts";

const VALUE = "made-up/value+1234";

describe("a mask", () => {
  test.each(
    `DB_PASS MYSQL_PWD PGPASSWORD SSH_PASSPHRASE SLACK_WEBHOOK_URL SENTRY_DSN npm_config__authToken OPENAI_APIKEY
    GH_PAT AWS_SECRET_ACCESS_KEY SECRET_KEY_BASE API_KEYS TOKEN_2 AZURE_CONNECTION_STRING`.split(/\s+/),
  )("hides %s in each of its forms", (name) => {
    const forms = [VALUE, encodeURIComponent(VALUE), btoa(VALUE)];
    expect(maskFor({ [name]: VALUE })(forms.join(" "))).toBe("[masked] [masked] [masked]");
  });

  test.each(
    `PWD OLDPWD SSH_AUTH_SOCK GIT_AUTHOR_NAME BYPASS_CACHE TOKEN_FILE AUTH_URL CONVOY_STEP_KEY CONVOY_VAR_ISSUE_KEY
    MAX_THINKING_TOKENS`.split(/\s+/),
  )("leaves %s", (name) => {
    expect(maskFor({ [name]: VALUE })(VALUE)).toBe(VALUE);
  });

  test("hides a secret inside other base64, between colours, and on its own if it is a URL's password", () => {
    const mask = maskFor({ API_TOKEN: VALUE, DATABASE_URL: "postgres://me:urlpw9988@db/app" });
    for (const text of [`${VALUE}\n`, `x:${VALUE}`, `me:${VALUE}!`, `user:${VALUE}`].map(btoa))
      expect(mask(text)).toMatch(/^.{0,8}\[masked\].{0,8}$/);
    expect(mask(VALUE.replace("value", "\x1b[31mvalue\x1b[m"))).toBe("[masked]");
    expect(mask("\x1b[31mred\x1b[m urlpw9988")).toBe("\x1b[31mred\x1b[m [masked]");
  });

  test("leaves a development password that is an everyday word", () => {
    expect(maskFor({ POSTGRES_PASSWORD: "postgres" })("docker/postgres/init.sql")).toBe("docker/postgres/init.sql");
  });

  test.each([
    [`https://hooks.slack.com/services/${"T0A/".repeat(8)}x`, "[masked]"],
    [`SG.${"a1".repeat(11)}.${"B2".repeat(21)}`, "[masked]"],
    ['DB_PASSWORD="hunter2hunter2"', 'DB_PASSWORD="[masked]"'],
    ["redis://:hunter2@cache", "redis://:[masked]@cache"],
    ["Set API_TOKEN=<yours>, or postgres://me:$PASS@db, for Bearer authentication-headers", undefined],
  ])("gives for %s: %s", (text, masked = text) => {
    expect(maskFor({})(maskFor({})(text))).toBe(masked);
  });
});

test("no verb stores a secret that it is given", async () => {
  const rig = await rulesOn();
  rig.env.DEPLOY_TOKEN = VALUE;
  const mol = await rig.pour(
    [{ id: "a", description: VALUE }, { id: "ok", type: "human", needs: ["a"] }, { id: "b" }],
    {},
    "--title",
    VALUE,
  );
  const reason = ["--reason", VALUE];
  for (const args of [
    ["ask", VALUE, "--step", "a"],
    ["approve", "ask-a", "--note", VALUE],
    ["done", "a", "--result", `It is ${VALUE}`],
    ["reject", "ok", ...reason],
    ["reopen", "a", ...reason],
    ["fail", "b", ...reason],
    ["skip", "b", ...reason],
    ["add", VALUE, "--description", VALUE],
    ["cancel", mol, ...reason],
  ])
    await rig.ok(...args);
  expect((await rig.sh("grep -rl made-up .convoy")).stdout).toBe("");
  expect((await rig.ok("show", "b")).step.result).toBe("Skipped: [masked]");
});

test("a secret variable reaches steps through the environment alone, and a host without it says so", async () => {
  const rig = await rigOn();
  const steps = ["a", "b"].map((id) => ({
    id,
    description: "Use {{api_token}}",
    convoy: { run: 'echo "$CONVOY_VAR_API_TOKEN" | tee got' },
  }));
  const file = rig.write("../f.json", formulaOf(steps, { vars: { api_token: { required: true } } }));
  const { mol } = await rig.ok("pour", file, "--var", `api_token=${VALUE}`);
  await rig.ok("exec", "a");
  expect(rig.read("got")).toBe(`${VALUE}\n`);
  expect((await rig.ok("show", "a")).step).toMatchObject({
    description: "Use $CONVOY_VAR_API_TOKEN",
    result: "[masked]",
  });
  const kept = `.convoy/state/secrets/${mol}`;
  expect([(await rig.sh("grep -rl made-up .convoy")).stdout, statSync(join(rig.dir, kept)).mode & 0o777]).toEqual([
    `${kept}\n`,
    0o600,
  ]);

  rmSync(join(rig.dir, kept));
  expect((await rig.refused("exec", "b")).hint).toContain("Set CONVOY_VAR_API_TOKEN");
  rig.env.CONVOY_VAR_API_TOKEN = "another-5678";
  await rig.ok("exec", "b");
  expect(rig.read("got")).toBe("another-5678\n");
});

test("a worker's secrets stay out of its long result, the next prompt and the logs, and escapes out of its commit", async () => {
  const { rig, fake, git } = await steeredRepository();
  rig.env.DB_PASS = VALUE;
  await rig.pour(
    [
      { id: "a", title: "A\u001b[2J" },
      { id: "b", needs: ["a"] },
    ],
    isolated({ branch: "out" }),
  );
  const run = startRun(rig);
  const worker = await fake.next("a");
  // The worker's own `convoy` does not know the secret, as in a sandbox that hides variables.
  await worker.sh(
    "touch a; env -u DB_PASS convoy done --result-file -",
    `\u001b]0;x\u0007\u009b1m\u202e\b${VALUE} ${"long ".repeat(5000)}${VALUE}`,
  );
  await worker.exit();
  const next = await fake.next("b");
  await next.done();
  await run.ended;
  expect(next.prompt).toContain("[masked] long");
  expect((await rig.sh("grep -rl made-up .convoy")).stdout).toBe("");
  expect(await git("log -1 --format=%B out")).toMatch(/^a: A\n[ -~\n…]*\n\[masked\] long[ -~\n…]*$/);
});
