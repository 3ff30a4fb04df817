import { anyOf, jsonText, TABLES, type Tables } from "./sql.ts";

// `bd ready` trusts a column, is_blocked, which bd refreshes in its own writes alone. `bd recompute-blocked` cannot
// follow each of ours: it goes over the whole tracker, and refuses one with uncommitted changes.

const BOTH = Object.values(TABLES);
const OVER = "('closed', 'pinned')";
const targetOf = (edge: string): string => `COALESCE(${edge}.depends_on_issue_id, ${edge}.depends_on_wisp_id)`;

/** Statements that set is_blocked by bd's rule, on all that the closing or reopening of these issues can reach. */
export function refreshBlocked(ids: string[], home: Tables): string[] {
  return [home, ...BOTH.filter((tables) => tables !== home)].map((tables) => {
    const withReached = `WITH RECURSIVE ${reached(ids, home, tables)}`;
    return `UPDATE ${tables.rows}
      SET updated_at = updated_at, is_blocked = id IN (${withReached}, ${blocked(tables)} SELECT id FROM blocked)
      WHERE id IN (${withReached} SELECT id FROM reached)`;
  });
}

/** The issues themselves, what waits for them or for their parents' children, and all that lies below those. */
function reached(ids: string[], home: Tables, { edges, target }: Tables): string {
  const parents = `SELECT ${targetOf("up")} FROM ${home.edges} up WHERE up.issue_id IN ${anyOf(ids)} AND up.type = 'parent-child'`;
  const otherTarget = BOTH.find((tables) => tables.target !== target)?.target;
  return `reached (id) AS (
    SELECT id FROM (
      SELECT id FROM ${home.rows} WHERE id IN ${anyOf(ids)}
      UNION SELECT issue_id FROM ${edges} WHERE ${home.target} IN ${anyOf(ids)} AND type <> 'parent-child'
      UNION SELECT issue_id FROM ${edges} e WHERE type = 'waits-for' AND ${targetOf("e")} IN (${parents})
      UNION SELECT issue_id FROM ${edges} WHERE type = 'parent-child' AND ${otherTarget} IS NOT NULL
    ) seeds
    UNION SELECT /*+ JOIN_ORDER(reached,e) LOOKUP_JOIN(reached,e) */ e.issue_id
    FROM reached JOIN ${edges} e ON e.${target} = reached.id WHERE e.type = 'parent-child'
  )`;
}

/** The issues in `reached` that are open and blocked by an edge of their own, or lie below such an issue. */
function blocked({ rows, edges, target }: Tables): string {
  const isOpen = (id: string): string => `(SELECT own.status FROM ${rows} own WHERE own.id = ${id}) NOT IN ${OVER}`;
  const ofTarget = (column: string): string =>
    `COALESCE(${BOTH.map((each) => `(SELECT t.${column} FROM ${each.rows} t WHERE t.id = e.${each.target})`).join(", ")})`;
  const targetIsOpen = `${ofTarget("status")} NOT IN ${OVER}`;
  return `blocked (id) AS (
    SELECT /*+ JOIN_ORDER(reached,e) LOOKUP_JOIN(reached,e) */ e.issue_id
    FROM reached JOIN ${edges} e ON e.issue_id = reached.id
    WHERE ${isOpen("e.issue_id")} AND CASE
      WHEN e.type IN ('blocks', 'conditional-blocks') THEN ${targetIsOpen}
      WHEN e.type = 'parent-child' THEN ${ofTarget("is_blocked")} AND COALESCE(e.${target}, '') NOT IN (SELECT id FROM reached)
      WHEN e.type = 'waits-for' THEN (${jsonText("e.metadata", "also_blocks")} <=> 'true' AND ${targetIsOpen}) OR (
        ${hasChild(`NOT IN ${OVER}`)} AND NOT (${jsonText("e.metadata", "gate")} <=> 'any-children' AND ${hasChild("= 'closed'")}))
      ELSE FALSE END
    UNION SELECT /*+ JOIN_ORDER(blocked,e) LOOKUP_JOIN(blocked,e) */ e.issue_id
    FROM blocked JOIN ${edges} e ON e.${target} = blocked.id WHERE e.type = 'parent-child' AND ${isOpen("e.issue_id")}
  )`;
}

/** Whether the target of the edge `e` has a child with such a status. */
function hasChild(status: string): string {
  const counts = BOTH.map(
    ({ rows, edges }) => `(SELECT COUNT(*) FROM ${edges} down JOIN ${rows} child ON child.id = down.issue_id
      WHERE down.type = 'parent-child' AND ${targetOf("down")} = ${targetOf("e")} AND child.status ${status})`,
  );
  return `(${counts.join(" + ")} > 0)`;
}
