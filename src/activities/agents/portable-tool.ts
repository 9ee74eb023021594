import { isJsonObject, type Json, type JsonObject } from '../../interpreter/json.js';

type Described = { description: string; inputSchema: JsonObject };

const refusedAtRoot = ['oneOf', 'anyOf', 'allOf', 'not', 'enum'];

/**
 * Providers refuse a whole request for one tool whose schema has a choice at its root, or an array without `items`.
 * The choice moves to the description, and its fields to the root. The tool's server still checks the input.
 */
export function portableTool({ description, inputSchema }: Described): Described {
  const schema: JsonObject = JSON.parse(JSON.stringify(inputSchema), (_, member) =>
    member?.type === 'array' ? { items: {}, ...member } : member,
  );
  const moved = Object.entries(schema).filter(([keyword]) => refusedAtRoot.includes(keyword));
  if (moved.length === 0) return { description, inputSchema: schema };

  const variants = new Map<string, Json[]>();
  for (const branch of [schema.oneOf, schema.anyOf, schema.allOf].flat())
    for (const [name, field] of fieldsOf(branch)) variants.getOrInsert(name, []).push(field);
  const merged = [...variants].map(([name, anyOf]) => [name, anyOf.length > 1 ? { anyOf } : anyOf[0]]);
  const kept = Object.entries(schema).filter(([keyword]) => !refusedAtRoot.includes(keyword));
  return {
    description: `${description}\n\nThe input must also fit: ${JSON.stringify(Object.fromEntries(moved))}`.trim(),
    inputSchema: { ...Object.fromEntries(kept), properties: Object.fromEntries([...merged, ...fieldsOf(schema)]) },
  };
}

function fieldsOf(schema: Json | undefined): [string, Json][] {
  return isJsonObject(schema) && isJsonObject(schema.properties) ? Object.entries(schema.properties) : [];
}
