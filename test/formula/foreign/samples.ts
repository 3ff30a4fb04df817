import { cpSync } from "node:fs";
import { join } from "node:path";
import { PROJECT } from "../../support/places.ts";
import type { Rig } from "../../support/rig.ts";

/** One of each format, as a path from a workspace into which `addSamples` has put them. */
export const SAMPLES = {
  series: "series/series.toml",
  opencastle: "opencastle/shop.convoy.yml",
  pipeline: "pipeline/.convoy/config.yaml",
  markdown: "markdown/.convoys/tags.md",
};

export const addSamples = (rig: Rig) => cpSync(join(PROJECT, "test/fixtures/foreign"), rig.dir, { recursive: true });
