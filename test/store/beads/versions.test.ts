import { once } from "node:events";
import { readdirSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { chanceFor } from "../../soak/chance.ts";
import { cloneOf, decidedBy } from "../../support/clones.ts";
import { fileServerPort } from "../../support/file-server.ts";
import {
  beads,
  chain,
  driveToEnd,
  independent,
  onBeads,
  Rig,
  rigOn,
  scratch,
  testOnNewerBd,
} from "../../support/rig.ts";

const shown = async (rig: Rig, id: string) => (await rig.bdJson("show", id))[0];
const readyInBd = async (rig: Rig) => (await rig.bdJson("ready", "--limit", "1000")).map(({ id }) => id).sort();
const created = async (rig: Rig, ...args: string[]) => (await rig.bdJson("create", ...args)).id;

onBeads("where versions of bd differ", () => {
  test("in a fork, where bd routes listings to another database, a convoy is poured and finished", async () => {
    const rig = new Rig();
    await rig.sh(
      "git init --quiet; git remote add origin https://example.com/me/app; git remote add upstream https://example.com/them/app",
    );
    await rig.initBeads();
    for (const routing of ["", "routing.default"]) {
      if (routing) await rig.bd("config", "set", routing, join(rig.env.HOME, ".beads-planning"));
      const mol = await rig.pour(chain("a"));
      expect((await rig.ok("list")).convoys).toMatchObject([{ mol }]);
      expect((await driveToEnd(rig, mol)).answer.state).toBe("complete");
    }
  });

  test("bd ready follows a close, a rework and a cancel, also for the user's own issues behind the convoy", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(chain("a", "b"));
    const [afterStep, afterAll] = [await created(rig, "After a"), await created(rig, "After all", "--type", "epic")];
    const below = await created(rig, "Below", "--parent", afterStep);
    await rig.bd("dep", "add", afterStep, `${mol}.1`);
    // Before 1.2.1, an epic can wait for an epic alone.
    await rig.bd("update", afterAll, "--type", "task");
    await rig.bd("dep", "add", afterAll, mol);
    await rig.finish("a");
    expect(await readyInBd(rig)).toEqual([`${mol}.2`, afterStep, below].sort());
    await rig.ok("reopen", "a", "--reason", "Again");
    expect(await readyInBd(rig)).toEqual([`${mol}.1`]);
    await rig.finish("a", "b");
    expect(await readyInBd(rig)).toEqual([afterStep, afterAll, below].sort());
    await rig.ok("reopen", `${mol}.1`, "--reason", "Again");
    await rig.ok("cancel", mol, "--reason", "Dropped");
    expect(await readyInBd(rig)).toEqual([afterStep, afterAll, below].sort());
  });

  test("a failure with colours in it comes back whole, and bd can still list", async () => {
    const rig = await rigOn("beads");
    const reason = "\x1b[31mred\x1b[0m\u2028";
    await rig.pour(chain("a"));
    await rig.ok("fail", "a", "--reason", reason);
    expect((await rig.ok("status")).steps[0].reason).toBe(reason);
    expect(await rig.bdJson("list", "--all")).toHaveLength(2);
  });

  test("a step that waits for another convoy is not released when that is cancelled", async () => {
    const rig = await rigOn("beads");
    const [dropped, mol] = [await rig.pour(chain("a")), await rig.pour(chain("deploy"))];
    await rig.bd("dep", "add", `${mol}.1`, `${dropped}.1`);
    await rig.ok("cancel", dropped, "--reason", "Dropped");
    expect((await rig.ok("next", mol)).detail).toContain(`${dropped}.1 (cancelled), outside this convoy`);
    expect((await rig.ok("status", mol)).hint).toContain(`bd dep remove ${mol}.1 ${dropped}.1`);
    await rig.bd("dep", "remove", `${mol}.1`, `${dropped}.1`);
    expect((await rig.ok("next", mol)).step.key).toBe("deploy");
  });

  testOnNewerBd(
    "what bd stores as blocked is what bd itself would work out, after each of many random changes",
    async () => {
      const rig = await rigOn("beads");
      const mol = await rig.pour([
        { id: "first" },
        { id: "outer", needs: ["first"], children: [{ id: "inner", children: chain("x", "y") }, { id: "z" }] },
        { id: "spawn" },
        { id: "last", needs: ["outer"] },
      ]);
      const idOf = Object.fromEntries(
        (await rig.ok("status")).steps.map(({ title, id }) => [title.replace("Do ", ""), id]),
      );
      await created(rig, "Spawned", "--parent", idOf.spawn);
      const [waiter, wisp] = [await created(rig, "Waiter"), await created(rig, "Wisp", "--no-history")];
      await rig.bd("dep", "add", waiter, idOf.spawn, "--type", "waits-for");
      await rig.bd("dep", "add", wisp, idOf.y);
      const chance = chanceFor(Number(process.env.CONVOY_TEST_SEED ?? 1), "blocked");
      for (let change = 0; change < 14; change++) {
        const steps = (await rig.ok("status", mol)).steps.filter(({ kind }) => kind === "agent");
        const [ready, done] = ["ready", "done"].map((wanted) => steps.filter(({ state }) => state === wanted));
        if (ready.length > 0 && (done.length === 0 || chance.below(5) > 0)) await rig.finish(chance.pick(ready).id);
        else await rig.ok("reopen", chance.pick(done).id, "--reason", "Again");
        await rig.bd("dolt", "commit");
        expect(await rig.bdJson("recompute-blocked"), `after change ${change}`).toMatchObject({ rows_corrected: 0 });
      }
    },
  );

  test("a wisp molecule is a convoy, in which a worker can ask", async () => {
    const rig = await rigOn("beads");
    rig.write(".beads/formulas/brief.formula.json", {
      formula: "brief",
      version: 1,
      pour: true,
      steps: chain("a", "b").map((step) => ({ ...step, title: `Do ${step.id}` })),
    });
    const { new_epic_id: mol } = await rig.bdJson("mol", "wisp", "brief");
    expect(await rig.ok("next", "--claim")).toMatchObject({ mol, step: { key: "a" } });
    await rig.ok("ask", "Which one?", "--step", "a");
    expect(await rig.ok("next")).toMatchObject({ state: "gate", ready: [] });
    const { handled, answer } = await driveToEnd(rig, mol);
    expect([handled.map(({ kind }) => kind), answer.state]).toEqual([["human", "agent", "agent"], "complete"]);
    expect((await shown(rig, mol)).status).toBe("closed");
  });

  test("a wisp blocks a step until it is closed, and an epic is not done over a child without history", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(chain("a"));
    const wisp = await created(rig, "Passing", "--ephemeral");
    await rig.bd("dep", "add", `${mol}.1`, wisp);
    expect((await rig.ok("next", mol)).reason).toBe("waiting");
    await rig.bd("close", wisp);
    expect((await rig.ok("next", mol)).step.key).toBe("a");

    const epic = await created(rig, "Epic", "--type", "epic");
    const [kept, brief] = [
      await created(rig, "Kept", "--parent", epic),
      await created(rig, "Brief", "--parent", epic, "--no-history"),
    ];
    expect(await rig.ok("done", kept, "--result", "x")).toMatchObject({ state: "step", step: { id: brief } });
    expect((await shown(rig, epic)).status).toBe("open");
    expect((await rig.ok("done", brief, "--result", "y")).state).toBe("complete");
  });

  test("a title of more than 500 bytes is shortened in bd, and whole in convoy", async () => {
    const rig = await rigOn("beads");
    const long = (word: string) => `${word} `.repeat(45).trim();
    const [title, added, question] = [long("работа"), long("\u{1F600}добав"), `${long("вопрос")}?`];
    const mol = await rig.pour([{ id: "a", title }], {}, "--title", title);
    await rig.ok("add", added, "--key", "more");
    await rig.ok("ask", question, "--step", "a");
    const status = await rig.ok("status");
    expect([status.title, ...status.steps.slice(0, 2).map((step) => step.title)]).toEqual([title, title, added]);
    expect((await shown(rig, status.steps[2].id)).description).toBe(question);
    expect(await shown(rig, `${mol}.1`)).toMatchObject({
      title: expect.stringMatching(/^работа .*…$/),
      metadata: { convoy_title: title },
    });
    await rig.bd("update", `${mol}.1`, "--title", "Renamed");
    expect((await rig.ok("show", "a")).step.title).toBe("Renamed");
  });

  test("a short result is stored, and the root closed, where bd demands long reasons", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(chain("a"));
    rig.write(".beads/config.yaml", `${rig.read(".beads/config.yaml")}\nvalidation:\n  on-close: error\n`);
    expect(await rig.ok("done", "a", "--result", "ok")).not.toHaveProperty("warnings");
    expect([(await shown(rig, `${mol}.1`)).close_reason, (await shown(rig, mol)).status]).toEqual(["ok", "closed"]);
  });

  test("a cancelled root says so in bd, even if bd has called it complete", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(chain("a", "b"));
    await rig.ok("cancel", mol, "--reason", "Dropped");
    expect((await shown(rig, mol)).close_reason).toBe("Cancelled: Dropped");
    await rig.bd("reopen", mol);
    await rig.bd("close", mol, "--reason", "all steps complete");
    await rig.ok("status", mol);
    expect((await shown(rig, mol)).close_reason).toBe("Cancelled: Dropped");
  });

  testOnNewerBd(
    "a remote host in the environment makes an embedded workspace a shared one, with its guards",
    async () => {
      const rig = await rigOn("beads");
      await rig.pour(chain("a"));
      // To bd, only 127.0.0.1 is this machine.
      const port = await fileServerPort(beads.dolt, scratch);
      const relay = createServer((socket) => {
        const server = connect(Number(port), "127.0.0.1");
        for (const each of [socket, server]) each.on("error", () => {});
        socket.pipe(server).pipe(socket);
      }).listen(Number(port), "127.0.0.2");
      await once(relay, "listening");
      onTestFinished(() => void relay.close());
      rig.write(".beads/metadata.json", { ...JSON.parse(rig.read(".beads/metadata.json")), dolt_mode: "embedded" });
      await rig.sh("rm -rf .beads/dolt; mkdir .beads/embeddeddolt");
      const other = cloneOf(rig);
      for (const each of [rig, other]) each.env.BEADS_DOLT_SERVER_HOST = "127.0.0.2";

      await rig.ok("claim", "a", "--as", "same");
      const goOn = await decidedBy(rig, "done", "a", "--result", "late", "--as", "same");
      await other.ok("unclaim", "a", "--force");
      await other.ok("claim", "a", "--as", "same");
      expect((await goOn()).json.error.code).toBe("not_holder");
      expect((await rig.run("doctor")).stdout).toContain("server mode");
    },
  );

  testOnNewerBd("a claim has no lease of bd's, so bd reclaim leaves it", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(independent(2));
    await rig.ok("claim", "s1");
    await rig.bd("update", `${mol}.2`, "--claim");
    expect(await shown(rig, `${mol}.2`)).toHaveProperty("lease_expires_at");
    expect(await shown(rig, `${mol}.1`)).not.toHaveProperty("lease_expires_at");
  });

  testOnNewerBd("a claim does not inherit the lease of one that was made with bd", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(independent(2));
    for (const number of [1, 2]) await rig.bd("update", `${mol}.${number}`, "--claim", "--actor", "carol");
    await rig.bd("sql", "UPDATE leases SET lease_expires_at = '2020-01-01'");
    await rig.ok("unclaim", "s1", "--force");
    await rig.ok("claim", "s1");
    await rig.bd("reclaim");
    expect(await rig.states()).toEqual({ s1: "in_progress", s2: "ready" });
  });

  testOnNewerBd("a close with bd between convoy's read and its own is not taken for convoy's", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(chain("a", "b"));
    await rig.ok("claim", "a");
    const goOn = await decidedBy(rig, "done", "a", "--result", "Ours");
    await rig.bd("close", `${mol}.1`, "--force", "--reason", "Theirs");
    expect((await goOn()).json.error.code).toBe("already_closed");
  });

  test("a bd without todo done closes with bd close, and doctor says when one is newer than any that was tried", async () => {
    const rig = await rigOn("beads");
    await rig.pour(chain("a", "b"));
    const findings = async () => (await rig.run("doctor", "--json")).json.findings.map(({ message }) => message).join();
    expect(await findings()).not.toContain("newer than any");
    rig.injectFault(
      'case "$1 $2" in --version*) echo "bd version 9.0.0"; exit ;; todo* | "help todo") echo Unknown; exit ;; esac',
    );
    rmSync(join(rig.dir, ".beads/convoy/version.json"));
    expect(await findings()).toContain("bd 9.0.0 is newer than any");
    expect((await rig.ok("done", "a", "--result", "one\ntwo")).inputs).toMatchObject([{ result: "one\ntwo" }]);
  });
});

onBeads("many agents on one embedded bd", () => {
  const ticketsOf = (rig: Rig) => readdirSync(join(rig.dir, ".beads/convoy/lock")).length;
  /** Starts each command once the one before it stands in the lock's queue. */
  async function queued(rig: Rig, commands: string[][]) {
    const started = [];
    for (const args of commands) {
      const before = ticketsOf(rig);
      started.push(rig.start([...args, "--json"]).ended);
      await expect.poll(() => ticketsOf(rig)).toBe(before + 1);
    }
    return started;
  }

  testOnNewerBd("callers that queue for the lock share one read, and see each other's writes", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour([...independent(5), { id: "after", needs: ["s1"] }]);
    const goOn = await decidedBy(rig, "claim", `${mol}.1`, "--as", "first");
    const claim = (name: string) => ["next", "--claim", "--as", name];
    const done = ["done", `${mol}.1`, "--result", "Kept", "--as", "first"];
    const started = await queued(rig, [claim("a"), claim("b"), done, claim("c"), ["claim", `${mol}.6`, "--as", "d"]]);
    rig.bdCalls();
    await goOn();
    const answers = (await Promise.all(started)).map(({ json }) => json);
    expect(answers.map(({ step }) => step.key)).toEqual(["s2", "s3", "s4", "s4", "after"]);
    expect(answers[4].inputs).toMatchObject([{ result: "Kept" }]);
    // One for the open convoys, and one for the steps.
    expect(rig.bdCalls().filter((verb) => verb === "list")).toHaveLength(2);
    expect(Object.values(await rig.states()).join()).toBe("done,in_progress,in_progress,in_progress,ready,in_progress");
  });

  testOnNewerBd("a caller that arrives after a shared read sees what was written with bd meanwhile", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(independent(4));
    const first = await decidedBy(rig, "claim", `${mol}.1`, "--as", "first");
    const early = await queued(
      rig,
      [2, 3].map((number) => ["claim", `${mol}.${number}`, "--as", `early${number}`]),
    );
    // The edge is added during the write of the second claim, so no fingerprint shows it.
    rig.injectFault(`if [ "$3" = ${mol}.2 ]; then
      "$BD" dep add ${mol}.4 ${mol}.1 >/dev/null; touch "$RIG/added"; until [ -f "$RIG/late" ]; do sleep 0.02; done
    fi`);
    await first();
    await expect.poll(() => rig.has("../added")).toBe(true);
    const [late] = await queued(rig, [["claim", `${mol}.4`, "--as", "late"]]);
    rig.write("../late", "");
    expect((await Promise.all(early)).map(({ code }) => code)).toEqual([0, 0]);
    expect((await late).json.error.code).toBe("not_ready");
  });
});
