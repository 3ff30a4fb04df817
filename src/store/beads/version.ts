export type Version = readonly [major: number, minor: number, patch: number];

/** The releases at which bd's behaviour changes in a way that matters here. */
export const BD = {
  oldestSupported: [0, 62, 0],
  startedAt: [1, 0, 1],
  gateType: [1, 0, 3],
  reimportsExport: [1, 0, 4],
  storesBlocked: [1, 0, 5],
  // 1.2.2 is the code of 1.1.2, so nothing between them can be taken to have the guards.
  guards: [1, 3, 0],
} as const satisfies Record<string, Version>;

export function parseVersion(text: string): Version | undefined {
  const match = /(\d+)\.(\d+)\.(\d+)/.exec(text);
  return match ? [Number(match[1]), Number(match[2]), Number(match[3])] : undefined;
}

export function compareVersions(a: Version, b: Version): number {
  return a[0] - b[0] || a[1] - b[1] || a[2] - b[2];
}

export function atLeast(version: Version, least: Version): boolean {
  return compareVersions(version, least) >= 0;
}
