import { z } from 'zod';
import { type Json, jsonBytes, readPath } from '../../interpreter/json.js';
import { cursorLike } from '../arguments.js';
import type { CallContext, Tool } from '../tool.js';

export const numericCursor = cursorLike(/^\d{1,15}$/);
export const waitCursor = cursorLike(/^[01]\.\d{1,15}\.[^\0]+$/);
export const catalogCursor = cursorLike(/^[^\0]+@[^\0]*$/);

export const textPaging = { offset: z.int().min(0).optional(), limitChars: z.int().min(1).optional() };
export const defaultPageChars = 16_000;

/** A larger item is cut down to about this by the transport, which leaves its small fields whole. */
const largeItemBytes = 8192;
/** For the fields beside the lists. */
const otherBytes = 8192;

/** `lists` is the number of lists that share the reply. */
export type PageSize = { limit: number; lists?: number };

/** Reads a page, and ends it early where the transport could not send it. */
export async function fittingPage<Page>(
  { replyLimitBytes = Number.POSITIVE_INFINITY }: CallContext,
  { limit, lists = 1 }: PageSize,
  read: (limit: number) => Page | Promise<Page>,
  itemsOf: (page: Page) => unknown[],
): Promise<Page> {
  const page = await read(limit);
  let freeBytes = (replyLimitBytes - otherBytes) / lists;
  const fitting = itemsOf(page).findIndex((item) => {
    freeBytes -= Math.min(jsonBytes(item), largeItemBytes) + 1;
    return freeBytes < 0;
  });
  return fitting === -1 ? page : read(Math.max(fitting, 1));
}

export const pageHint: Tool['pageHint'] = (reply, path) => {
  const at = (...place: (string | number)[]) => readPath(reply as Json, place);
  const [collection = '', index = 0, field, inner] = path;
  const runUlid = at(collection, index, 'runUlid') ?? at('run', 'runUlid');
  const ofRun = { action: 'get_run', runUlid, offset: 0 };
  if (collection === 'definition') {
    const contentHash = at('definition', 'contentHash');
    return runUlid ? { ...ofRun, part: 'definition' } : { action: 'get', contentHash, offset: 0 };
  }
  if (collection === 'definitions')
    return { action: 'get', contentHash: at(collection, index, 'contentHash'), offset: 0 };
  if (collection === 'run') return index === 'inputJson' ? { ...ofRun, part: 'input' } : ofRun;
  if (collection === 'acceptedInputs' && path.length > 1)
    return { ...ofRun, inputUlid: at(collection, index, 'inputUlid') };
  const stepRunUlid = at(collection, index, 'stepRunUlid');
  if (!stepRunUlid || collection === 'waits') return undefined;
  const isEnvelope = field === 'payloadJson' && inner === 'normalized';
  return { ...ofRun, stepRunUlid, part: field === 'inputJson' ? 'input' : isEnvelope ? 'normalized' : 'output' };
};
