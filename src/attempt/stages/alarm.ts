import type { SecretAlarm } from "../../core/policy/alarms.ts";
import { secretsIn } from "../../git/inspection/secrets.ts";
import type { Work } from "../../git/worktree/files.ts";
import { keptVariables } from "../../project/secret-variables.ts";
import { environmentsOf } from "../../transactions/context.ts";
import type { Candidate } from "./attempt.ts";

export function alarmIn({ attempt: { context }, worktree }: Candidate, work: Work): Promise<SecretAlarm | undefined> {
  return secretsIn(worktree, work, [...environmentsOf(context), ...keptVariables(context.workspace)]);
}
