import * as z from "zod/mini";
import { isRecord, once } from "../text/values.ts";

// Schemas are built on first use, because building them all would take longer than `next` does.

type Makers = Record<string, () => z.ZodMiniType>;
type Sparse<M extends Makers> = { [Key in keyof M]?: z.infer<ReturnType<M[Key]>> };

/** A strict object whose keys are all optional. A key's schema is made when a value first has that key. */
export function sparseObject<M extends Makers>(makers: M): z.ZodMiniType<Sparse<M>> {
  const schemas = new Map(Object.entries(makers).map(([key, make]) => [key, once(make)]));
  return z.transform((input: unknown, { issues }) => {
    const output: Record<string, unknown> = {};
    if (!isRecord(input)) issues.push({ code: "invalid_type", expected: "object", input });
    else {
      for (const key in input) {
        const parsed = schemas.get(key)?.().safeParse(input[key]);
        if (!parsed) issues.push({ code: "unrecognized_keys", keys: [key], input });
        else if (parsed.success) output[key] = parsed.data;
        else
          for (const issue of parsed.error.issues)
            issues.push({ ...issue, input, path: [key, ...issue.path] } as z.core.$ZodRawIssue);
      }
    }
    return output as Sparse<M>;
  });
}
