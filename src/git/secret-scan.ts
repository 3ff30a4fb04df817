import { lstatSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { lintSource } from "@secretlint/core";
import { creator as recommended } from "@secretlint/secretlint-rule-preset-recommend";
import { ifPresent } from "../system/files.ts";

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

export interface ScannedFile {
  path: string;
  isNew: boolean;
  /** The file's content before the change. */
  before(): Promise<string>;
}

/** Where each new secret is, and of what kind. Never the secret itself. */
export async function findSecrets(folder: string, files: ScannedFile[]): Promise<string[]> {
  const found: string[] = [];
  for (const { path, isNew, before } of files) {
    const name = basename(path);
    const stats = ifPresent(() => lstatSync(join(folder, path)));
    const content = stats?.isFile() && stats.size <= MOST_BYTES ? textOf(readFileSync(join(folder, path))) : "";
    if (isNew && SECRET_NAME.test(name) && !MEANT_TO_BE_SHARED.test(name) && !content.includes("secretlint-disable")) {
      found.push(`${path}, by its name`);
      continue;
    }
    // The library makes the path a part of a name that it later looks up by a pattern.
    const filePath = name.replace(/[^\w.-]/g, "_");
    const { messages } = await lintSource({
      source: { content, filePath, contentType: "text" },
      options: { config: CONFIG, maskSecrets: true, noPhysicFilePath: true },
    });
    const earlier = messages.length > 0 && !isNew ? await before() : "";
    for (const { range, loc, messageId } of messages) {
      if (!earlier.includes(content.slice(...range))) found.push(`${path}:${loc.start.line}, ${messageId}`);
    }
  }
  return found;
}

function textOf(bytes: Buffer): string {
  return bytes.toString(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf16le" : "utf8");
}
