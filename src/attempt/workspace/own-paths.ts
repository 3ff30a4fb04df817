import { existsSync, realpathSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join, relative } from "node:path";
import { isStoreFile } from "../../git/status.ts";
import { UNSET_GIT_VARIABLES } from "../../git/variables.ts";
import type { WorktreePlace } from "../../git/worktree-places.ts";
import { PYTHON_FILES } from "../../project/proposals/python.ts";
import { ifPresent, isUnder, namesIn, readIfPresent, statIfPresent } from "../../system/files.ts";
import { findProgram } from "../../system/processes/program.ts";
import { homeIn, userStateFolder } from "../../system/workspace.ts";

// What the caller inherited may lead into the user's checkout. In a worktree it must lead to the same place there.

/** These say where a tool keeps its own files, or are convoy's. */
const NOT_OF_THE_PROJECT = /^(?:CONVOY_|BEADS_|XDG_|TMPDIR$)|(?<!PYTHON)(?:HOME|_CONFIG_DIR)$/;
const SITE_FOLDERS = "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')";

export function withOwnPaths(inherited: NodeJS.ProcessEnv, top: string, place: WorktreePlace): NodeJS.ProcessEnv {
  const env = { ...inherited, ...UNSET_GIT_VARIABLES };
  // In a repository of dotfiles, every tool of the user's lies inside the checkout.
  if (isUnder(top, homeIn(env))) return env;
  const inCheckout = (path: string): string | undefined => {
    const real = isAbsolute(path) && path.length < 1000 ? ifPresent(() => realpathSync(path)) : undefined;
    const isInside =
      real && isUnder(top, real) && !isUnder(userStateFolder(env), real) && !isStoreFile(`${relative(top, real)}/`);
    return isInside && statIfPresent(real)?.isDirectory() ? relative(top, real) : undefined;
  };
  const own = (path: string): string => {
    const inner = inCheckout(path);
    return inner === undefined ? path : join(place.path, inner);
  };
  const isPython = PYTHON_FILES.some((name) => existsSync(join(top, place.prefix, name)));
  const installsCheckout = (sites: string[]): string[] =>
    editablePaths(sites).filter((path) => inCheckout(path) !== undefined);

  // A pip install into a virtualenv that serves the user's checkout would point that at the worktree.
  const venv = env.VIRTUAL_ENV;
  const sites = venv ? namesIn(join(venv, "lib")).map((python) => join(venv, "lib", python, "site-packages")) : [];
  const isLeft = venv !== undefined && (inCheckout(venv) !== undefined || installsCheckout(sites).length > 0);
  const path = (env.PATH ?? "").split(delimiter).filter((folder) => !isLeft || !isUnder(venv, folder));
  if (isLeft) Object.assign(env, { VIRTUAL_ENV: undefined, VIRTUAL_ENV_PROMPT: undefined, PATH: path.join(delimiter) });
  const editable = isPython ? installsCheckout(siteFolders(env)) : [];

  for (const [name, value] of Object.entries(env))
    if (value?.includes("/") && !NOT_OF_THE_PROJECT.test(name))
      env[name] = value.split(delimiter).map(own).join(delimiter);
  const before = (first: string[], list: string | undefined): string =>
    [...first, list].filter(Boolean).join(delimiter);
  if (isPython || isLeft) env.PATH = before([join(place.cwd, ".venv", "bin")], env.PATH);
  if (editable.length > 0) env.PYTHONPATH = before(editable.map(own), env.PYTHONPATH);
  return env;
}

const knownSites = new Map<string, string[]>();

/** Where the first Python on PATH has its packages. It is asked, since it may be a shim. */
function siteFolders(env: NodeJS.ProcessEnv): string[] {
  const python = findProgram("python", env) ?? findProgram("python3", env);
  if (!python) return [];
  // The module is loaded here, so that other projects do not pay for it.
  const { spawnSync }: typeof import("node:child_process") = require("node:child_process");
  const sites =
    knownSites.get(python) ??
    (spawnSync(python, ["-c", SITE_FOLDERS], { cwd: "/", env, encoding: "utf8", timeout: 20_000 }).stdout ?? "")
      .split("\n")
      .filter(Boolean);
  knownSites.set(python, sites);
  return sites;
}

/** The folders that editable installs import from. A .pth file lists them, and a finder of setuptools their packages. */
function editablePaths(sites: string[]): string[] {
  const files = sites.flatMap((site) =>
    namesIn(site)
      .filter((name) => /\.pth$|^__editable__.*\.py$/.test(name))
      .map((name) => join(site, name)),
  );
  const paths = files.flatMap((file) => {
    const text = readIfPresent(file) ?? "";
    if (file.endsWith(".pth")) return text.split("\n").map((line) => line.trim());
    return (/^MAPPING.*/m.exec(text)?.[0].match(/(?<=')\/[^']+/g) ?? []).map(dirname);
  });
  return [...new Set(paths)];
}
