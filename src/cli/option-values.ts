import { InvalidArgumentError } from 'commander';
import { isJsonObject, type Json, type JsonObject, parseJson } from '../interpreter/json.js';
import { durationWithUnitMs } from '../service/durations.js';

/* Parsers for commander's options. */

export type Pairs = [name: string, value: string][];

export type InputOptions = { input?: Pairs; inputs?: JsonObject };

export const inputsOf = ({ inputs, input = [] }: InputOptions) => ({ ...inputs, ...Object.fromEntries(input) });

/** For an option that may be repeated. The value stays text: the service knows which type it should have. */
export function pairs(text: string, earlier: Pairs = []): Pairs {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new InvalidArgumentError('Write it as name=value.');
  if (earlier.some(([given]) => given === name)) throw new InvalidArgumentError(`"${name}" is given twice.`);
  return [...earlier, [name, value]];
}

export function json(text: string): Json {
  try {
    return parseJson(text);
  } catch (error) {
    throw new InvalidArgumentError(`It is not JSON: ${(error as Error).message}`);
  }
}

export function jsonObject(text: string): JsonObject {
  const value = json(text);
  if (isJsonObject(value)) return value;
  throw new InvalidArgumentError('Give a JSON object, such as {"name": "value"}.');
}

export function duration(text: string): string {
  if (durationWithUnitMs(text) !== undefined) return text;
  throw new InvalidArgumentError('Give a duration with its unit, such as 30m, 12h or 7d.');
}

export function positiveInteger(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number above zero.');
}

/** An unset shell variable would otherwise make a filter match everything. */
export function someText(text: string): string {
  if (text !== '') return text;
  throw new InvalidArgumentError('Give some text.');
}
