// Writes the types of the API's responses from an OpenAPI document, or with --check fails if they differ.

import { readFile, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { compile } from "json-schema-to-typescript";

const OUTPUT = new URL("src/lib/schemas.ts", import.meta.url);
const BANNER = "// Generated from the server's OpenAPI document by `make api-types`. Do not edit.";

/** The names of the schemas that `node` refers to, directly or through others. */
function namesIn(node, schemas, found = new Set()) {
  if (!node || typeof node !== "object") return found;
  const name = node.$ref?.split("/").at(-1);
  if (name && !found.has(name)) namesIn(schemas[name], schemas, found.add(name));
  for (const child of Object.values(node)) namesIn(child, schemas, found);
  return found;
}

/** A response always has a field with a default. A field's title would become a type of its own. */
function asSent(schema) {
  if (!schema.properties) return schema;
  const fields = Object.entries(schema.properties);
  return {
    ...schema,
    properties: Object.fromEntries(fields.map(([name, { title: _, ...field }]) => [name, field])),
    required: fields.flatMap(([name, field]) =>
      schema.required?.includes(name) || "default" in field ? name : [],
    ),
  };
}

async function typesOf({ paths, components: { schemas } }) {
  const responses = Object.values(paths).flatMap((path) => Object.values(path).map((one) => one.responses));
  const names = [...namesIn(responses, schemas)].sort();
  const root = {
    anyOf: names.map((name) => ({ $ref: `#/components/schemas/${name}` })),
    components: { schemas: Object.fromEntries(names.map((name) => [name, asSent(schemas[name])])) },
  };
  return compile(root, "AnyResponse", {
    bannerComment: BANNER,
    additionalProperties: false,
    style: { printWidth: 110 },
  });
}

const { values, positionals } = parseArgs({
  options: { check: { type: "boolean" } },
  allowPositionals: true,
});
if (positionals.length !== 1) {
  console.error("Give the path of an openapi.json.");
  process.exit(2);
}
// npm runs a script in the package's folder, and says in INIT_CWD where it was called from.
const source = resolve(process.env.INIT_CWD ?? ".", positionals[0]);
const types = await typesOf(JSON.parse(await readFile(source, "utf8")));

if (!values.check) {
  await writeFile(OUTPUT, types);
} else if (types !== (await readFile(OUTPUT, "utf8"))) {
  console.error("web/src/lib/schemas.ts does not match the API. Run `make api-types`.");
  process.exit(1);
}
