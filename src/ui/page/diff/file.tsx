import type { JSX } from "preact";
import type { Diff, DiffFile } from "../../../present/board/diff.ts";
import { useOnce } from "../parts/api.ts";
import { Pending } from "../parts/basics.tsx";
import { useKept } from "../parts/kept.ts";
import { Lines } from "./lines.tsx";

const KINDS: Record<string, string> = {
  100644: "a plain file",
  100755: "executable",
  120000: "a link",
  160000: "a submodule",
};

function remarksOn(
  { status, modes: [before = "", after = ""] = ["", ""], isBinary }: DiffFile,
  isFolded: boolean,
): string {
  const [was, is] = [KINDS[before], KINDS[after]];
  const kind = was && is && was !== is ? `was ${was}, is ${is}` : (is ?? was);
  return [status !== "changed" && status, kind, isBinary ? "binary" : isFolded && "folded"].filter(Boolean).join(", ");
}

/** `patch` is absent from a folded file, which `path` then gives. With `mol`, its lines take comments. */
export function FileDiff(props: { file: DiffFile; patch?: string; path: string; mol?: string }): JSX.Element {
  const { file, patch, path, mol } = props;
  const [isOpen, setOpen] = useKept(`open ${file.version}`, !file.isFolded);
  return (
    <details class="file" open={isOpen} onToggle={({ currentTarget: { open } }) => open !== isOpen && setOpen(open)}>
      <summary>
        <strong>{file.oldPath ? `${file.oldPath} → ${file.path}` : file.path}</strong>{" "}
        <span class="muted">{remarksOn(file, file.isFolded && !isOpen)}</span>{" "}
        {!file.isBinary && (
          <span class="counts">
            <span class="added">+{file.added}</span> <span class="removed">−{file.removed}</span>
          </span>
        )}
      </summary>
      {isOpen && (patch === undefined ? <Unfolded {...{ file, path, mol }} /> : <Lines {...{ file, patch, mol }} />)}
    </details>
  );
}

function Unfolded({ file, path, mol }: { file: DiffFile; path: string; mol?: string }): JSX.Element {
  const { data, refusal } = useOnce<Diff>(path);
  if (!data) return <Pending refusal={refusal} />;
  return data.note ? <p class="empty">{data.note}</p> : <Lines {...{ file, mol }} patch={data.patch} />;
}
