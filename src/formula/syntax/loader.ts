export interface SourceFile {
  /** The path as messages show it. A file always has the same one, so it also serves as the file's identity. */
  file: string;
  text: string;
  /** True if the file was found by name in a folder of formulas, where bd requires ".formula" in the name. */
  byName?: boolean;
  /** Which of the file's pipelines is meant. */
  part?: string;
}

/** The compiler's only way to files. Its methods throw ConvoyError, with the cause. */
export interface Loader {
  /** Loads a formula that the file `namedIn` refers to. */
  formula(name: string, namedIn: string): SourceFile;
  /** Loads a built-in formula, even if a project's formula shadows it. */
  builtIn(name: string): SourceFile;
  /** Reads a file of instructions. */
  text(path: string, namedIn: string): string;
  /** The path by which a command can start a check's script. */
  script(path: string, namedIn: string): string;
  /** The loader for one compilation, which has the layers of that file's pack. */
  startingAt?(file: string): Loader;
  /** Lists a folder that is relative to `namedIn`. A missing folder is empty. */
  names(folder: string, namedIn: string): string[];
}
