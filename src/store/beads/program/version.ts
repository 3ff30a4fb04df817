export type Version = readonly [major: number, minor: number, patch: number];

/** The releases that differ in a way that bd cannot be asked about. */
export const BD = {
  oldestSupported: [0, 62, 0],
  gateType: [1, 0, 3],
  reimportsExport: [1, 0, 4],
  /** The newest release that the tests have been run on. */
  newestTried: [1, 3, 0],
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
