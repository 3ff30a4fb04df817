export interface SourceFile {
  /** As messages show it. The same file always has the same one. */
  file: string;
  text: string;
  /** It was looked up in a folder of formulas, where its file's name matters. */
  byName?: boolean;
  /** Which of the file's pipelines is meant. */
  part?: string;
}

/** The compiler's only way to files. Its methods throw ConvoyError, with the cause. */
export interface Loader {
  /** A formula that another names. */
  formula(name: string, namedIn: string): SourceFile;
  /** One of convoy's own, whatever shadows it. */
  builtIn(name: string): SourceFile;
  /** A file of instructions. */
  text(path: string, namedIn: string): string;
  /** What is in a folder beside a file. Nothing, if there is no such folder. */
  names(folder: string, namedIn: string): string[];
}
