export interface SourceFile {
  /** As messages show it. The same file always has the same one. */
  file: string;
  text: string;
  /** It was looked up in a folder of formulas, where its file's name matters. */
  byName?: boolean;
}

/** The compiler's only way to files. Its methods throw ConvoyError, with the cause. */
export interface Loader {
  /** A formula that another names. */
  formula(name: string, namedIn: string): SourceFile;
  /** A `description_file`. */
  text(path: string, namedIn: string): string;
}
