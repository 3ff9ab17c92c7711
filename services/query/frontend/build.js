// Bundles the live page, the report and MapLibre's worker into the Python package.

import { copyFile, mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";

const outdir = "../web/bundle";
const options = { bundle: true, minify: true, target: "es2022", outdir, logLevel: "error" };
const buildBundle = (settings) => build({ ...options, ...settings, metafile: true });

await rm(outdir, { recursive: true, force: true });
await mkdir(outdir);
const results = await Promise.all([
  // The map is a separate chunk, so that the list is displayed before MapLibre has loaded.
  buildBundle({ entryPoints: ["src/live.tsx"], format: "esm", splitting: true }),
  buildBundle({ entryPoints: ["src/report.tsx"], format: "esm", conditions: ["report"] }),
  buildBundle({ entryPoints: ["src/styles/page.css"] }),
  // A classic script: Chromium starts no module worker from a blob on a file: page.
  buildBundle({ entryPoints: { worker: "maplibre-gl/dist/maplibre-gl-worker.mjs" } }),
]);
await copyFile("src/page.html", `${outdir}/page.html`);
await writeLicenses(results.flatMap(({ metafile }) => Object.keys(metafile.inputs)));

/** The license of each bundled package requires its text in every distribution. */
async function writeLicenses(inputPaths) {
  const names = inputPaths.flatMap(
    (path) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? [],
  );
  const texts = [...new Set(names)]
    .sort()
    .map(async (name) => `${name}\n\n${await readLicense(name)}`);
  await writeFile(`${outdir}/licenses.txt`, (await Promise.all(texts)).join("\n\n"));
}

/** `licenses/` has the text for a package that is published without it. */
async function readLicense(name) {
  const fileName = (await readdir(`node_modules/${name}`)).find((file) =>
    /^licen[cs]e/i.test(file),
  );
  return readFile(fileName ? `node_modules/${name}/${fileName}` : `licenses/${name}.txt`, "utf8");
}
