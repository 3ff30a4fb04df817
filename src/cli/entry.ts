export { main } from "./main.ts";
export { respond } from "./respond.ts";

export const detached = async (): Promise<never> => (await import("./detached.ts")).detached();
export const watchdog = async (): Promise<void> => (await import("../run/lease/watchdog.ts")).serveWatchdog();
export const mcpCall = async (): Promise<void> => (await import("../mcp/calls.ts")).serveOneCall();
export const bdGuard = async (): Promise<void> => (await import("../hooks/bd-guard.ts")).guardBd();
