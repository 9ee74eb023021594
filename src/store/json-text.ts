/** JSON in a text column, which both databases treat alike. */
export type JsonText<T> = string & { readonly holds?: T };

export function encode<T>(value: T): JsonText<T> {
  return JSON.stringify(value);
}

export function encodeIfAny<T>(value: T | undefined): JsonText<T> | null {
  return value === undefined ? null : encode(value);
}

export function decode<T>(text: JsonText<T>): T {
  return JSON.parse(text);
}

export function decodeIfAny<T>(text: JsonText<T> | null | undefined): T | undefined {
  return text === null || text === undefined ? undefined : decode(text);
}
