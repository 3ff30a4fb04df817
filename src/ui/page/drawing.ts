export const NODE = { width: 236, height: 56 };

/** Where a graph's parts go. Nodes are in the order of the steps, by their top left corners. */
export interface Drawing {
  width: number;
  height: number;
  nodes: { x: number; y: number }[];
  edges: { from: number; to: number; path: string }[];
}
