export { main } from "./main.ts";

export const detached = async (): Promise<never> => (await import("./detached.ts")).detached();
