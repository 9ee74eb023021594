import { constants } from 'node:fs';
import { open, realpath } from 'node:fs/promises';
import { relative, resolve, sep } from 'node:path';
import { asText, type Json, readPath } from '../../interpreter/json.js';
import { findSession } from '../../store/sessions/sessions.js';
import type { Db } from '../../store/store.js';

const maxPreviewBytes = 128 * 1024;

export type DocumentPreview = { label: string; path: string } & Content;
type Content = { text: string; bytes: number; shownBytes: number } | { problem: string };

/** The documents that a gate names. Their paths may come from a run's data, so none may leave its folder. */
export function documentPreviews(db: Db, cwd: string, documents: Json | undefined) {
  return Promise.all(
    (Array.isArray(documents) ? documents : []).map(async (document): Promise<DocumentPreview> => {
      const field = (name: string) => asText(readPath(document, [name]));
      const session = field('sourceSessionUlid');
      const folder = session ? (await findSession(db, session))?.directory : cwd;
      const content = folder
        ? await readWithin(folder, field('path')).catch(unreadable)
        : { problem: `There is no session ${session}.` };
      return { label: field('label'), path: field('path'), ...content };
    }),
  );
}

async function readWithin(folder: string, path: string): Promise<Content> {
  const root = await realpath(folder);
  const leaves = (from: string, file: string) => relative(from, file).split(sep)[0] === '..';
  const named = resolve(folder, path);
  // The name is checked first, so that the answer never tells which files exist elsewhere.
  const real = leaves(folder, named) && leaves(root, named) ? undefined : await realpath(named);
  if (!real || leaves(root, real)) return { problem: 'This path leads out of the working directory.' };
  // Opening a named pipe would otherwise wait for a writer.
  const file = await open(real, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  try {
    const stats = await file.stat();
    if (!stats.isFile()) return { problem: 'This is not a regular file.' };
    const { buffer, bytesRead } = await file.read(Buffer.alloc(Math.min(stats.size, maxPreviewBytes)));
    const text = new TextDecoder().decode(buffer.subarray(0, bytesRead), { stream: bytesRead < stats.size });
    if (text.includes('\0')) return { problem: 'This file is not text in UTF-8.' };
    return { text, bytes: stats.size, shownBytes: bytesRead };
  } finally {
    await file.close();
  }
}

function unreadable({ code }: NodeJS.ErrnoException): Content {
  return { problem: code === 'ENOENT' ? 'There is no such file.' : `This file cannot be read (${code}).` };
}
