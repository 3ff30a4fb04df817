/** Any text but a plain word goes as hex, so that none can become SQL. A plain id lets Dolt use an index. */
export function literal(text: string): string {
  if (/^[\w.:-]*$/.test(text)) return `'${text}'`;
  return `CONVERT(UNHEX('${Buffer.from(text).toString("hex")}') USING utf8mb4)`;
}

export const anyOf = (texts: string[]): string => `(${texts.map(literal).join(", ")})`;

/** A value inside a JSON column, as text. */
export const jsonText = (column: string, path: string): string => `JSON_UNQUOTE(JSON_EXTRACT(${column}, '$.${path}'))`;

/** bd keeps wisps in tables of their own. `target` is the column by which an edge points into this pair. */
export const TABLES = {
  issues: {
    rows: "issues",
    edges: "dependencies",
    labels: "labels",
    comments: "comments",
    target: "depends_on_issue_id",
  },
  wisps: {
    rows: "wisps",
    edges: "wisp_dependencies",
    labels: "wisp_labels",
    comments: "wisp_comments",
    target: "depends_on_wisp_id",
  },
} as const;
export type Tables = (typeof TABLES)[keyof typeof TABLES];

export const tablesOf = ({ wisp }: { wisp?: boolean }): Tables => (wisp ? TABLES.wisps : TABLES.issues);

/** bd's own records. They can block a step, and are never one. */
export const INFRA_TYPES = ["agent", "rig", "role", "message"];
