import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { Diff } from "../../../present/board/diff.ts";
import type { ConvoyView } from "../../../present/board/views.ts";
import { useLive } from "../parts/api.ts";
import { Changes, Pending } from "../parts/basics.tsx";
import { useKeptPlace } from "../parts/kept.ts";
import { FileDiff } from "./file.tsx";

/** `path` is the route of a convoy or a step. */
export function DiffView({ convoy, path }: { convoy: ConvoyView; path: string }): JSX.Element {
  const { data, refusal } = useLive<Diff>(`${path}/diff`);
  if (!data || (refusal && !refusal.isOffline)) return <Pending refusal={refusal} />;
  return data.files.length > 0 ? <Files {...{ convoy, path }} diff={data} /> : <p class="empty">{data.note}</p>;
}

function Files({
  convoy,
  path,
  diff: { files, patch },
}: {
  convoy: ConvoyView;
  path: string;
  diff: Diff;
}): JSX.Element {
  const box = useKeptPlace<HTMLDivElement>(`diff ${path}`);
  const parts = useMemo(() => {
    const texts = patch.split(/(?<=\n)(?=diff --git )/);
    return new Map(files.filter(({ isFolded }) => !isFolded).map((file, index) => [file, texts[index]]));
  }, [files, patch]);
  const gates = [...convoy.questions, ...convoy.failures.flatMap(({ question }) => question ?? [])];
  const mol = gates.some(({ mender }) => mender) ? convoy.mol : undefined;
  const sum = (key: "added" | "removed"): number => files.reduce((total, file) => total + file[key], 0);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <div class="content changes" tabIndex={0} ref={box}>
      <p class="facts">
        <span>
          <Changes changes={{ files: files.length, insertions: sum("added"), deletions: sum("removed") }} />
        </span>
        {mol && <span>Press a line's number to comment on it. A rejection sends your comments.</span>}
      </p>
      {files.map((file) => (
        <FileDiff
          key={`${file.path} ${file.version}`}
          {...{ file, mol }}
          patch={parts.get(file)}
          path={`${path}/diff/${file.version}`}
        />
      ))}
    </div>
  );
}
