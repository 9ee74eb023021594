import { Environment } from '@marcbachmann/cel-js';
import type { Json, JsonObject } from './json.js';

const environment = new Environment({ unlistedVariablesAreDyn: true, enableOptionalTypes: true });

export function evaluateCel(text: string, variables: JsonObject): Json {
  const value: unknown = environment.evaluate(text, variables);
  return JSON.parse(JSON.stringify(value, (_key, item) => (typeof item === 'bigint' ? Number(item) : item)));
}
