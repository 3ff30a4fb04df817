import * as z from "zod/mini";
import type { RawRow } from "../row.ts";
import type { Bd } from "./program/bd.ts";
import { anyOf, INFRA_TYPES, literal, TABLES } from "./sql.ts";

// Before bd 1.0.5, `bd list` asks the server three more questions for each issue. One query gives the same rows.

/** Those releases have this column. Their tables no longer change, so SQL can rely on them. */
export const OLD_SCHEMA_COLUMN = "dependencies.depends_on_id";

const json = z.pipe(
  z.nullable(z.string()),
  z.transform((text): unknown => JSON.parse(text || "null")),
);
const flag = z.pipe(
  z.nullish(z.number()),
  z.transform((bit) => bit === 1),
);
const rowSchema = z.looseObject({
  id: z.string(),
  ...{ labels: json, dependencies: json, metadata: json, pinned: flag, ephemeral: flag, no_history: flag },
});

export async function rowsWithLabel(bd: Bd, label: string): Promise<RawRow[]> {
  const edge = "JSON_OBJECT('depends_on_id', depends_on_id, 'type', type, 'metadata', metadata)";
  const queries = Object.values(TABLES).map(
    ({
      rows,
      edges,
      labels,
      comments,
    }) => `SELECT r.id, title, description, design, acceptance_criteria, notes, status, priority, issue_type, assignee,
      created_at, updated_at, closed_at, close_reason, defer_until, pinned, ephemeral, no_history,
      await_type, await_id, timeout_ns AS timeout, metadata,
      (SELECT COUNT(*) FROM ${comments} WHERE issue_id = r.id) AS comment_count,
      CAST((SELECT JSON_ARRAYAGG(label) FROM ${labels} WHERE issue_id = r.id) AS CHAR) AS labels,
      CAST((SELECT JSON_ARRAYAGG(${edge}) FROM ${edges} WHERE issue_id = r.id) AS CHAR) AS dependencies
    FROM ${labels} l JOIN ${rows} r ON r.id = l.issue_id
    WHERE l.label = ${literal(label)} AND issue_type NOT IN ${anyOf(INFRA_TYPES)} AND NOT is_template <=> 1`,
  );
  return (await bd.json(["sql", queries.join(" UNION ALL ")], z.nullable(z.array(rowSchema)))) ?? [];
}
