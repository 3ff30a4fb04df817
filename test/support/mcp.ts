import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { onTestFinished } from "vitest";
import type { Rig } from "./rig.ts";

/** The SDK's own client, which holds every answer to its tool's output schema. With `user`, it can ask them. */
export async function connect(rig: Rig, { user = undefined, env = {} } = {}) {
  const client = new Client({ name: "test", version: "1" }, { capabilities: user ? { elicitation: {} } : {} });
  if (user) client.setRequestHandler(ElicitRequestSchema, ({ params }) => user(params));
  const server = { command: join(rig.bin, "convoy"), args: ["mcp"], cwd: rig.dir, env: { ...rig.env, ...env } };
  await client.connect(new StdioClientTransport(server));
  onTestFinished(() => client.close());
  const { tools } = await client.listTools();
  const call = async (name: string, input = {}, signal?: AbortSignal) => {
    const { structuredContent, content } = await client.callTool({ name, arguments: input }, undefined, {
      signal,
      timeout: 600_000,
    });
    return (
      structuredContent ??
      (content[0].text.startsWith("{") ? JSON.parse(content[0].text) : { error: { message: content[0].text } })
    );
  };
  return { client, tools, call };
}
