/** A caller inside a git hook has these set, and they would point every git command at its repository. */
export const UNSET_GIT_VARIABLES: NodeJS.ProcessEnv = Object.fromEntries(
  [
    ...["DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "PREFIX", "NAMESPACE", "CONFIG"],
    ...["OBJECT_DIRECTORY", "ALTERNATE_OBJECT_DIRECTORIES", "QUARANTINE_PATH", "LFS_SKIP_SMUDGE"],
  ].map((name) => [`GIT_${name}`, undefined]),
);
