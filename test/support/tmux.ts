import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { type Rig, succeeded } from "./rig.ts";

/** A shell in a tmux server of the rig's own. */
export async function inTmux(rig: Rig, shell = ["sh"], [columns, rows] = [80, 24]) {
  const env = { LANG: "C.UTF-8" };
  const tmux = async (...args: string[]) =>
    succeeded(await rig.spawn("tmux", ["-u", "-f", "/dev/null", "-S", join(rig.top, "tmux"), ...args], { env }).ended)
      .stdout;
  await tmux("new-session", "-d", "-x", String(columns), "-y", String(rows), ...shell);
  onTestFinished(async () => void (await tmux("kill-server")));
  const screen = () => tmux("capture-pane", "-p");
  // What is typed before the first prompt is echoed in another place.
  await expect.poll(screen).toMatch(/\S/);
  return {
    tmux,
    screen,
    press: (...keys: string[]) => tmux("send-keys", ...keys),
    type: (text: string) => tmux("send-keys", "-l", "--", text),
    shows: (pattern: RegExp | string) => expect.poll(screen, { interval: 100 }).toMatch(pattern),
  };
}
