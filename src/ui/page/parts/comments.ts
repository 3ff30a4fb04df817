import type { LineComment } from "../../../present/board/line-comments.ts";
import { useKept } from "./kept.ts";

/** A reviewer's comments on a convoy's lines, until a rejection sends them. */
export const useComments = (mol: string): [LineComment[], (comments?: LineComment[]) => void] =>
  useKept<LineComment[]>(`comments ${mol}`, []);

export const isSamePlace = (a: Omit<LineComment, "text">, b: Omit<LineComment, "text">): boolean =>
  a.path === b.path && a.line === b.line && a.side === b.side && a.code === b.code;
