import { asText, isJsonObject, type JsonObject, readPath } from '../../interpreter/json.js';

/** The steps of a graph definition as its author wrote them, by key. A definition of another format has none. */
export function authoredSteps(definition: JsonObject): Map<string, JsonObject> {
  const steps = readPath(definition, ['workflow', 'steps']);
  return new Map((Array.isArray(steps) ? steps : []).filter(isJsonObject).map((step) => [asText(step.key), step]));
}
