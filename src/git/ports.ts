import { existsSync, mkdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { ConvoyError } from "../core/text/errors.ts";
import { command } from "../core/text/hint.ts";
import { changedAt, errnoOf, ifPresent, namesIn } from "../system/files.ts";
import { userStateFolder } from "../system/workspace.ts";

// Each worktree of this user has a block of ports, which a link in one folder reserves.

const BLOCK = 10;
/** The blocks lie below the ports that systems give to outgoing connections. */
const [FIRST, BLOCKS] = [20_000, 1200];
/** A block is reserved a moment before its worktree is made. */
const UNUSED_FOR_MS = 3_600_000;

const portsFolder = (env: NodeJS.ProcessEnv): string => join(userStateFolder(env), "ports");

function reservations(env: NodeJS.ProcessEnv): { link: string; worktree: string | undefined }[] {
  const links = namesIn(portsFolder(env)).map((name) => join(portsFolder(env), name));
  return links.map((link) => ({ link, worktree: ifPresent(() => readlinkSync(link)) }));
}

/** The first of a worktree's ten ports. */
export function portOf(env: NodeJS.ProcessEnv, worktree: string): number {
  const all = reservations(env);
  const own = all.find((each) => each.worktree === worktree);
  if (own) return Number(basename(own.link));
  for (const { link } of all)
    if (!existsSync(link) && changedAt(link) < Date.now() - UNUSED_FOR_MS) rmSync(link, { force: true });
  mkdirSync(portsFolder(env), { recursive: true });
  // The search begins anywhere, so that two users of one machine seldom meet.
  const start = Math.floor(Math.random() * BLOCKS);
  for (let tries = 0; tries < BLOCKS; tries++) {
    const port = FIRST + ((start + tries) % BLOCKS) * BLOCK;
    try {
      symlinkSync(worktree, join(portsFolder(env), String(port)));
      return port;
    } catch (error) {
      if (errnoOf(error) !== "EEXIST") throw error;
    }
  }
  throw new ConvoyError("git_failed", `Worktrees hold all ${BLOCKS} blocks of ports.`, command("clean"));
}

export function releasePorts(env: NodeJS.ProcessEnv, worktree: string): void {
  for (const each of reservations(env)) if (each.worktree === worktree) rmSync(each.link, { force: true });
}
