import { delimiter } from "node:path";
import { afterAll, inject } from "vitest";
import { stopFileServer } from "./file-server.ts";
import { CREDENTIALS, stubBin } from "./guard.ts";

// For the few tests that pass on their own environment, as to npm.
for (const name of Object.keys(process.env)) if (CREDENTIALS.test(name)) delete process.env[name];
process.env.PATH = [stubBin((inject("setup" as never) as { scratch: string }).scratch), process.env.PATH].join(
  delimiter,
);

afterAll(stopFileServer);
