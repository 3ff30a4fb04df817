import { readdirSync, realpathSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { ConvoyError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { LIMITS } from "../../core/text/limits.ts";
import { didYouMean } from "../../core/text/wording.ts";
import { nameInPath } from "../../formula/read/read-formula.ts";
import type { Loader, SourceFile } from "../../formula/syntax/loader.ts";
import { errnoOf, explainFileError, isUnder, namesIn, statIfPresent } from "../../system/files.ts";
import { readTextFile } from "../../system/text-file.ts";
import { homeIn, packageFolder, userConfigFolder, type Workspace } from "../../system/workspace.ts";
import { type Layers, layersOf } from "./packs.ts";

export type Origin = "project" | "beads" | "user" | "built-in" | "path";

export interface FormulaFile {
  name: string;
  path: string;
  origin: Origin;
  /** Which of the file's pipelines is meant. */
  part?: string;
}

export interface Where {
  cwd: string;
  env: NodeJS.ProcessEnv;
  workspace: Workspace;
}

const EXTENSIONS = [".formula.toml", ".formula.json", ".formula.jsonc", ".toml", ".json", ".jsonc"];
/** Other tools' files are taken only by path. */
export const looksLikeFile = (typed: string): boolean => /\.(?:toml|jsonc?|ya?ml|md)(?::[^/]+)?$/i.test(typed);
const rank = (file: string): number => EXTENSIONS.findIndex((extension) => file.toLowerCase().endsWith(extension));
const isFile = (path: string): boolean => statIfPresent(path)?.isDirectory() === false;
const notFound = (message: string): ConvoyError => new ConvoyError("not_found", message, command("formulas"));

export class FormulaFiles implements Loader {
  #all: FormulaFile[] | undefined;

  constructor(
    private readonly where: Where,
    private readonly layers: Layers = { folders: [], lacking: [] },
  ) {}

  startingAt(file: string): FormulaFiles {
    const files = new FormulaFiles(this.where, layersOf(resolve(this.where.cwd, file)));
    files.#all = this.#all;
    return files;
  }

  /** Every formula that has a name here. Of two with one name, the first is used. */
  all(): FormulaFile[] {
    const { workspace, env } = this.where;
    const folders: [Origin, string | undefined][] = [
      ["project", join(workspace.checkout, ".convoy", "formulas")],
      ["project", join(workspace.root, ".convoy", "formulas")],
      ["beads", workspace.beadsFolder && join(workspace.beadsFolder, "formulas")],
      ["beads", join(workspace.checkout, ".beads", "formulas")],
      ["beads", join(homeIn(env), ".beads", "formulas")],
      ["beads", env.GT_ROOT && join(env.GT_ROOT, ".beads", "formulas")],
      ["user", join(userConfigFolder(env), "formulas")],
      ["built-in", join(packageFolder(), "formulas")],
    ];
    this.#all ??= folders
      .filter(([, folder], index) => folders.findIndex(([, other]) => other === folder) === index)
      .flatMap(([origin, folder]) => (folder ? filesIn(folder, origin) : []));
    return this.#all;
  }

  /** Resolves what a user typed, as a path or else as a name. */
  find(typed: string): FormulaFile {
    const path = resolve(this.where.cwd, typed);
    const looksLikePath = typed.includes("/") || looksLikeFile(typed);
    const named = this.all().find(({ name }) => name === typed.normalize());
    // A script called `release` in the current folder is not the formula of that name.
    if (typed !== "" && (looksLikePath || !named) && isFile(path)) {
      return { name: nameInPath(path), path, origin: "path" };
    }
    if (named) return named;
    const [, whole = "", part] = /^(.+?\.\w+):([^/]+)$/.exec(typed) ?? [];
    if (part && isFile(resolve(this.where.cwd, whole))) return { ...this.find(whole), name: part, part };
    const sibling = filesIn(dirname(path), "path").find(({ name }) => name === path.split("/").at(-1));
    if (sibling && looksLikePath) return sibling;
    if (sibling) throw notFound(`There is no formula "${typed}". Did you mean "${this.shown(sibling.path)}"?`);
    if (!looksLikePath) throw this.#unknown(typed);
    const advice = didYouMean(
      nameInPath(typed),
      this.all().map(({ name }) => name),
    );
    throw notFound(statIfPresent(path) ? `${typed} is a folder.` : `There is no file ${typed}.${advice}`);
  }

  read({ path, origin, part }: FormulaFile): SourceFile {
    const file = this.shown(path);
    return {
      file,
      part,
      byName: origin !== "path",
      text: readTextFile(path, {
        label: file,
        limitBytes: LIMITS.formulaBytes,
        tooLargeHint: "Split it into several formulas.",
      }),
    };
  }

  /** Looks in the packs, beside a formula that was given by path, and then by name. A formula may extend the one that it shadows. */
  formula(name: string, namedIn: string): SourceFile {
    const from = resolve(this.where.cwd, namedIn);
    const position = this.all().findIndex(({ path }) => path === from);
    if (this.all()[position]?.origin === "built-in") return this.builtIn(name);
    const folders = [
      ...this.layers.folders.map((pack) => join(pack, "formulas")),
      ...(position < 0 ? [dirname(from)] : []),
    ];
    const beside = [...new Set(folders)].flatMap((folder) => filesIn(folder, "path"));
    // A pack that is not here may have it, and a formula of that name from elsewhere would be the wrong one.
    const [lacking] = this.layers.lacking;
    if (lacking && !beside.some((file) => file.name === name && file.path !== from))
      throw new ConvoyError("not_found", `There is no formula "${name}" in this pack.`, lacking);
    const candidates = [...beside, ...this.all()].filter((file) => file.name === name);
    const shadowed = candidates.slice(candidates.findLastIndex(({ path }) => path === from) + 1);
    const found = shadowed[0] ?? candidates[0];
    if (found) return this.read(found);
    throw this.#unknown(name, beside);
  }

  builtIn(name: string): SourceFile {
    return this.read({ name, path: join(packageFolder(), "formulas", `${name}.formula.toml`), origin: "built-in" });
  }

  names(folder: string, namedIn: string): string[] {
    const path = resolve(this.where.cwd, dirname(namedIn), folder.replaceAll("\\", "/"));
    try {
      return readdirSync(path);
    } catch (error) {
      if (errnoOf(error) === "EACCES") throw explainFileError(error, folder);
      return [];
    }
  }

  /** A formula that came with a clone must not read a user's other files into a shared database. */
  text(path: string, namedIn: string): string {
    const folder = dirname(resolve(this.where.cwd, namedIn));
    let real: string;
    try {
      real = realpathSync(this.#asset(path) ?? resolve(folder, path.replaceAll("\\", "/")));
    } catch (error) {
      const [lacking] = this.layers.lacking;
      throw lacking
        ? new ConvoyError("not_found", `There is no file ${path} in this pack.`, lacking)
        : explainFileError(error, path);
    }
    const pack = dirname(realpathSync(folder));
    const { workspace, env } = this.where;
    const allowed = [
      workspace.checkout,
      realpathSync(folder),
      ...this.layers.folders.map((each) => join(realpathSync(each), "assets")),
      ...(isUnder(pack, homeIn(env)) ? [] : [pack]),
    ];
    if (!allowed.some((each) => isUnder(each, real)) || !statIfPresent(real)?.isFile()) {
      throw new ConvoyError(
        "file_error",
        `${path} is not a file of the project, or one beside the formula's folder.`,
        "Keep it with the formula.",
      );
    }
    const tooLargeHint = "Name the file in the instructions instead.";
    return readTextFile(real, { label: path, limitBytes: LIMITS.instructionBytes, isStored: true, tooLargeHint });
  }

  /** A file of the project is run as each worktree has it. Gas City installs a pack's scripts in .gc. */
  script(path: string, namedIn: string): string {
    const { cwd, workspace } = this.where;
    const inProject = resolve(workspace.checkout, path);
    if (isFile(inProject) && !/^(?:\.gc|\.\.)?\//.test(path)) return `./${relative(workspace.checkout, inProject)}`;
    const places = [
      inProject,
      this.#asset(path.replace(/^\.gc\//, "../assets/")),
      resolve(cwd, dirname(namedIn), path),
    ];
    const found = places.find((place) => place && isFile(place));
    if (found) return found;
    const hint = this.layers.lacking[0] ?? "Put it there, in the project or among the pack's assets.";
    throw new ConvoyError("not_found", `There is no script ${path}, so this check could not be made.`, hint);
  }

  /** The highest layer's file, for a path into a pack's assets. */
  #asset(path: string): string | undefined {
    return path.startsWith("../assets/")
      ? this.layers.folders.map((pack) => join(pack, "formulas", path)).find(isFile)
      : undefined;
  }

  /** A path for messages: relative if the file is under the current folder, and otherwise absolute. */
  shown(path: string): string {
    return isUnder(this.where.cwd, path) ? relative(this.where.cwd, path) : path;
  }

  #unknown(name: string, more: FormulaFile[] = []): ConvoyError {
    const names = [...more, ...this.all()].map((file) => file.name);
    return notFound(`There is no formula "${name}".${didYouMean(name, names)}`);
  }
}

function filesIn(folder: string, origin: Origin): FormulaFile[] {
  return namesIn(folder)
    .filter((file) => rank(file) >= 0 && !file.startsWith(".") && isFile(join(folder, file)))
    .sort((a, b) => rank(a) - rank(b))
    .map((file) => ({ name: nameInPath(file).normalize(), path: join(folder, file), origin }));
}
