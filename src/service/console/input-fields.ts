import { asText, type Json, type JsonObject, presentEntries, readPath } from '../../interpreter/json.js';
import type { Field } from '../../interpreter/plan.js';
import { decode } from '../../store/json-text.js';
import { getRevision } from '../../store/revisions.js';
import { runValues } from '../../store/runs.js';
import type { RunRow } from '../../store/tables.js';
import type { Service } from '../service.js';

const maxEditedChars = 20_000;

/** An input of a run. It has no `text` where it is too large to edit in a form. */
export type InputField = Field & { name: string; value: Json | undefined; text?: string };

export async function inputFields({ store: { db } }: Service, run: RunRow): Promise<InputField[]> {
  const { plan } = await getRevision(db, run.revisionId);
  const inputs = decode((await runValues(db, run.id, ['inputs'])).inputs);
  return Object.entries(plan.inputs).map(([name, field]) => {
    const value = readPath(inputs, [name]);
    const text = asText(value);
    return { ...field, name, value, text: text.length > maxEditedChars ? undefined : text };
  });
}

/** A browser cannot send these characters back as they were. */
const throughBrowser = (text: string) =>
  text
    .replace(/\r\n?/g, '\n')
    .replaceAll('\0', '\ufffd')
    .replace(/\p{Surrogate}/gu, '\ufffd');

/** A field that was left alone keeps its exact value. One that was emptied is left out, and so takes its default. */
export function editedInputs(fields: InputField[], typedIn: (name: string) => string | null): JsonObject {
  return presentEntries(
    fields.map(({ name, value, text = '' }) => {
      const typed = typedIn(name);
      return [name, typed === null || typed === throughBrowser(text) ? value : typed || undefined];
    }),
  );
}
