import { join } from "node:path";
import { expect, test } from "vitest";
import { moleculeLabel, newBead } from "../../src/core/model/bead.ts";
import { update } from "../../src/core/model/write.ts";
import { BeadsStore } from "../../src/store/beads/store.ts";
import { LocalStore } from "../../src/store/local/store.ts";
import { onEveryStore, rigOn } from "../support/rig.ts";

const AT = "2026-01-02T03:04:05Z";
const TIMEOUTS = { bdMs: 120_000, lockMs: 120_000 };
const AWKWARD = `-x 'a' "b" \\n \\ $(id) \`id\` <b>&amp;</b> %_ \t\r\n{{v}} é 日本 😀\u2028\u2029 \x1b[31m \x01\b\f\x1f \n`;

function beadsOfMolecule(id: string, length = 3) {
  const labels = [moleculeLabel(id)];
  const step = (number: number) =>
    newBead(`${id}.${number}`, `Step ${number}`, AT, {
      labels,
      edges: [{ to: id, type: "parent-child" }, ...(number === 2 ? [{ to: `${id}.1`, type: "blocks" }] : [])],
      frozen: { v: 1, key: `s${number}`, order: number },
    });
  const root = newBead(id, "Root", AT, {
    type: "molecule",
    labels,
    frozen: { v: 1, steps: length, vars: { a: AWKWARD }, settings: { isolation: "worktree", remote: "origin" } },
  });
  return [root, ...Array.from({ length }, (_, index) => step(index + 1))];
}

/** The order of keys counts, since records are compared as text. */
const sorted = (snapshot) =>
  snapshot &&
  [snapshot.root, ...snapshot.steps]
    .map((bead) => ({
      ...bead,
      frozen: JSON.stringify(bead.frozen),
      edges: bead.edges.toSorted((a, b) => a.to.localeCompare(b.to)),
    }))
    .sort((a, b) => a.id.localeCompare(b.id));

onEveryStore("the store port", (name) => {
  async function open() {
    const rig = await rigOn(name);
    const store =
      name === "local"
        ? new LocalStore(join(rig.dir, ".convoy/state"), TIMEOUTS)
        : new BeadsStore(join(rig.dir, ".beads"), rig.env, TIMEOUTS);
    const create = (length?: number, change = (beads) => beads) =>
      store.writing(async (writer) => {
        const id = await writer.newRootId();
        await writer.create(change(beadsOfMolecule(id, length)));
        return id;
      });
    // A writer may get its rows in another way than a reader, so every read here is made both ways.
    const read = async (id: string) => {
      const snapshot = await store.reading((reader) => reader.read(id));
      expect(sorted(await store.writing((writer) => writer.read(id, "quick")))).toEqual(sorted(snapshot));
      return snapshot;
    };
    const step = async (id: string, number: number | string) =>
      (await read(id)).steps.find((bead) => bead.id === `${id}.${number}`);
    const commit = (id: string, writes) =>
      store.writing(async (writer) => {
        const snapshot = await writer.read(id);
        return writer.commit(
          snapshot,
          writes((number) =>
            [snapshot.root, ...snapshot.steps].find((bead) => bead.id === (number ? `${id}.${number}` : id)),
          ),
        );
      });
    return { store, create, read, step, commit };
  }

  test("what is created is read back, field by field and past 50 rows", async () => {
    const { create, read, step } = await open();
    const fields = {
      title: "-t 'x' 😀",
      description: AWKWARD,
      notes: AWKWARD,
      priority: 0,
      metadata: { nested: { list: [1, "two", true], text: AWKWARD } },
      await: { type: "gh:run", id: "ci.yml", timeoutMs: 90_500 },
    };
    const id = await create(60, ([root, first, ...rest]) => [root, { ...first, ...fields }, ...rest]);
    const snapshot = await read(id);
    expect(id).toMatch(/^\w+-mol-[0-9a-z]{5}$/);
    expect(snapshot.root).toMatchObject({
      type: "molecule",
      status: "open",
      frozen: { steps: 60, vars: { a: AWKWARD } },
    });
    expect(snapshot.steps).toHaveLength(60);
    expect(await step(id, 1)).toMatchObject(fields);
    expect((await step(id, 2)).edges).toContainEqual({ to: `${id}.1`, type: "blocks" });
  });

  test("an unknown id is absent, and a part of an id matches nothing", async () => {
    const { store, create, read } = await open();
    const id = await create(12);
    for (const unknown of [id.slice(0, -1), id.slice(-5), `${id}x`, "../x-y", "--all", "a-b,c-d"]) {
      expect(await read(unknown)).toBeUndefined();
    }
    expect(await store.reading((reader) => reader.rootOf(`${id}.12`))).toBe(id);
    expect(await store.reading((reader) => reader.rootOf(`${id}.13`))).toBeUndefined();
  });

  test("each kind of write is stored as commit reports it", async () => {
    const { store, create, read, step, commit } = await open();
    const id = await create();
    const expectStored = async (writes, number, fields) => {
      const reported = await commit(id, writes);
      expect(reported.steps.find((bead) => bead.id === `${id}.${number}`)).toMatchObject(fields);
      expect(await step(id, number)).toMatchObject(fields);
    };
    const claim = { token: "0123456789", at: AT };
    const assignee = 'o\'brien "x"#0123456789';
    await expectStored((at) => [update(at(1), { status: "in_progress", assignee, marks: { claim } })], 1, {
      status: "in_progress",
      assignee,
      marks: { claim },
      frozen: { key: "s1" },
    });
    await expectStored((at) => [update(at(1), { status: "closed", closeReason: AWKWARD })], 1, {
      status: "closed",
      closeReason: AWKWARD,
      assignee,
      closedAt: expect.any(String),
    });
    await expectStored(
      (at) => [update(at(1), { status: "open", assignee: "", marks: { claim: undefined, reworks: 1 } })],
      1,
      { status: "open", assignee: "", closeReason: "", closedAt: undefined },
    );
    expect((await step(id, 1)).marks).toEqual({ v: 1, reworks: 1 });
    await expectStored((at) => [update(at(2), { status: "blocked", frozen: { settings: { run: AWKWARD } } })], 2, {
      status: "blocked",
      frozen: { key: "s2", settings: { run: AWKWARD } },
    });

    const added = newBead(`${id}.axyz`, "Added", AT, {
      labels: [moleculeLabel(id)],
      edges: [{ to: id, type: "parent-child" }],
    });
    const comment = { author: "-a", text: `convoy: ${AWKWARD}.`, at: AT };
    await commit(id, () => [
      { op: "create", bead: added, blocks: [`${id}.2`] },
      { op: "link", id: `${id}.3`, edge: { to: `${id}.1`, type: "blocks" } },
      { op: "label", id: `${id}.3`, label: "human" },
      { op: "comment", id: `${id}.3`, comment },
    ]);
    expect((await step(id, 2)).edges).toContainEqual({ to: added.id, type: "blocks" });
    expect(await step(id, 3)).toMatchObject({
      labels: expect.arrayContaining(["human"]),
      edges: expect.arrayContaining([{ to: `${id}.1`, type: "blocks" }]),
    });
    expect(await store.reading((reader) => reader.comments(id, `${id}.3`))).toMatchObject([
      { author: "-a", text: comment.text },
    ]);

    await commit(id, () => [{ op: "closeAll", ids: [`${id}.3`, `${id}.2`], reason: "-stop" }]);
    const closed = (await read(id)).steps.filter(({ closeReason }) => closeReason === "-stop");
    expect(closed.map((bead) => bead.id).sort()).toEqual([`${id}.2`, `${id}.3`]);
  });

  test("a closed root leaves the open list, can still be read, and returns when reopened", async () => {
    const { store, create, read, commit } = await open();
    const [first, second] = [await create(), await create()];
    const ids = async (scope) => (await store.reading((reader) => reader.roots(scope))).map(({ id }) => id).sort();
    await commit(first, (at) => [update(at(0), { status: "closed", closeReason: "done" })]);
    expect([await ids("open"), await ids("all")]).toEqual([[second], [first, second].sort()]);
    expect((await read(first)).steps).toHaveLength(3);
    await commit(first, (at) => [update(at(0), { status: "open" })]);
    expect(await ids("open")).toEqual([first, second].sort());
  });

  test("creating a molecule again overwrites nothing", async () => {
    const { store, create, step, commit } = await open();
    const id = await create();
    await commit(id, (at) => [update(at(1), { status: "closed", closeReason: "kept" })]);
    await store.writing((writer) => writer.create(beadsOfMolecule(id)));
    expect(await step(id, 1)).toMatchObject({ status: "closed", closeReason: "kept" });
  });

  test("writers take turns, so no update is lost", async () => {
    const { create, step, commit } = await open();
    const id = await create();
    const increment = () => commit(id, (at) => [update(at(1), { marks: { reworks: (at(1).marks.reworks ?? 0) + 1 } })]);
    await Promise.all(Array.from({ length: 6 }, increment));
    expect((await step(id, 1)).marks.reworks).toBe(6);
  });
});
