import { lstatSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { lintSource } from "@secretlint/core";
import { creator as recommended } from "@secretlint/secretlint-rule-preset-recommend";
import { ifPresent } from "../../system/files.ts";
import { isEverydayWord } from "../../system/secrets.ts";

const SECRET_NAME =
  /^(?:\.env(?:\..+)?|.+\.env|id_(?:rsa|dsa|ecdsa|ed25519)|\.netrc|\.pgpass|\.git-credentials|.+\.(?:p12|pfx|jks|keystore|kdbx))$/i;
const MEANT_TO_BE_SHARED = /\b(?:example|sample|template|dist|defaults)\b/i;
const MOST_BYTES = 20_000_000;
const CONFIG = {
  rules: [
    {
      id: "recommended",
      rule: recommended,
      rules: [{ id: "@secretlint/secretlint-rule-aws", options: { enableIDScanRule: true } }],
    },
  ],
};

const PLACEHOLDER = /x{6}|0{8}|\*{3}|your[_-]?|example|placeholder|change_?me|dummy|redacted|[<{$]/i;

export interface ScannedFile {
  path: string;
  isNew: boolean;
  /** The file's content before the change. */
  before(): Promise<string>;
  /** Whether a filter keeps this text out of what git stores. */
  isEncrypted(secret: string): Promise<boolean>;
}

/** `where` tells the place and the kind, and never the secret itself. */
interface Finding {
  path: string;
  secret: string;
  where: string;
}

/** `known` has the name and value of each secret variable. */
export async function findSecrets(folder: string, files: ScannedFile[], known: [string, string][]): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const file of files) {
    const stats = ifPresent(() => lstatSync(join(folder, file.path)));
    const content = stats?.isFile() && stats.size <= MOST_BYTES ? textOf(readFileSync(join(folder, file.path))) : "";
    const found = await findingsIn(file, content, known);
    const earlier = found.length > 0 && !file.isNew ? await file.before() : undefined;
    if (found[0] && !(await file.isEncrypted(found[0].secret.trim().split(/\r?\n/)[0] ?? "")))
      findings.push(...found.filter(({ secret }) => !earlier?.includes(secret)));
  }
  return findings;
}

async function findingsIn(
  { path, isNew }: ScannedFile,
  content: string,
  known: [string, string][],
): Promise<Finding[]> {
  const name = basename(path);
  const isTemplate = MEANT_TO_BE_SHARED.test(name);
  if (isNew && SECRET_NAME.test(name) && !isTemplate && !content.includes("secretlint-disable"))
    return [{ path, secret: content, where: `${path}, by its name` }];
  // The library makes the path a part of a name that it later looks up by a pattern.
  const filePath = name.replace(/[^\w.-]/g, "_");
  const { messages } = await lintSource({
    source: { content, filePath, contentType: "text" },
    options: { config: CONFIG, maskSecrets: true, noPhysicFilePath: true },
  });
  const shaped = messages
    .map(({ range, loc, messageId }) => ({
      path,
      secret: content.slice(...range),
      where: `${path}:${loc.start.line}, ${messageId}`,
    }))
    .filter(({ secret }) => !isPlaceholder(secret, isTemplate));
  const values = known.filter(([, value]) => content.includes(value));
  return shaped.length > 0
    ? shaped
    : values.map(([variable, secret]) => ({ path, secret, where: `${path}, the value of ${variable}` }));
}

function isPlaceholder(secret: string, isTemplate: boolean): boolean {
  const [, user, password] = /:\/\/([^\s/:@]*):([^\s/@]+)@/.exec(secret) ?? [];
  if (password === undefined) return isTemplate && PLACEHOLDER.test(secret);
  const isWords = /^[a-z_-]+(?:123)?$|^[A-Z_]+$/.test(password);
  return password === user || isEverydayWord(password) || PLACEHOLDER.test(password) || (isTemplate && isWords);
}

function textOf(bytes: Buffer): string {
  return bytes.toString(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf16le" : "utf8");
}
