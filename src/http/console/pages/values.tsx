import type { Json } from '../../../interpreter/json.js';

const maxShownChars = 20_000;

/** Characters that reorder the text around them are spelt out, so that what is read is what is there. */
export function jsonText(value: unknown): string {
  return JSON.stringify(value ?? null, null, 2).replace(
    /\p{Bidi_Control}/gu,
    (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function isBlank(value: Json | undefined): boolean {
  return value === undefined || value === null || (typeof value === 'object' && Object.keys(value).length === 0);
}

/** A value, or the beginning of a large one with a link to the `whole`. */
export function Value({ value, whole, prose }: { value: Json | undefined; whole: string; prose?: boolean }) {
  const text = typeof value === 'string' ? value : jsonText(value);
  const shown = text.slice(0, maxShownChars);
  return (
    <>
      {prose ? <p class="prose">{shown}</p> : <Listing text={shown} />}
      {shown.length < text.length && (
        <p class="note warning">
          This is only the first {maxShownChars.toLocaleString('en')} of {text.length.toLocaleString('en')} characters.{' '}
          <a href={whole}>Read all of it</a>
        </p>
      )}
    </>
  );
}

/** A parser drops the line break that follows the opening tag. */
export function Listing({ text }: { text: string }) {
  return <pre>{`\n${text}`}</pre>;
}
