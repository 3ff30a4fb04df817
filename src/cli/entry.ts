export { main } from "./main.ts";

export const detached = async (): Promise<never> => (await import("./detached.ts")).detached();
export const mcpCall = async (): Promise<void> => (await import("../mcp/calls.ts")).serveOneCall();
