import type { Json } from '../interpreter/json.js';
import { hashOf } from '../store/ids.js';
import { decodeIfAny, encode } from '../store/json-text.js';
import type { Db, Tx } from '../store/store.js';
import type { Caller } from './access.js';
import { Refusal } from './refusal.js';
import type { Service } from './service.js';

/** Who asks for a change, and what tells a repeat of the request from a new one. */
export interface Request {
  caller: Caller;
  id?: string;
  /** The action and its arguments. Only a hash of them is kept. */
  content: unknown;
  /** Set by `once` when the request had been carried out before. */
  isRepeat?: boolean;
}

/** The result of this request, if it has been carried out before. */
export async function earlierResult<T extends Json>(db: Db, { caller, id, content }: Request): Promise<T | undefined> {
  if (id === undefined) return undefined;
  const requests = db.selectFrom('requests').selectAll().where('caller', '=', caller.name);
  const row = await requests.where('id', '=', id).executeTakeFirst();
  if (row && row.argsHash !== hashOf(content)) {
    const message = `The request id "${id}" has been used with other arguments. Use a new id for a new request.`;
    throw new Refusal('idempotency_conflict', message);
  }
  return decodeIfAny(row?.result) as T | undefined;
}

/** Does `work` and records the request in one transaction, so that neither can happen without the other. */
export function once<T extends Json>(
  service: Service,
  request: Request,
  work: (tx: Tx) => Promise<T>,
): Promise<{ result: T; isRepeat: boolean }> {
  const { caller, id, content } = request;
  return service.store.write(async (tx) => {
    if (id === undefined) return { result: await work(tx), isRepeat: false };
    await tx.lock(`request ${caller.name} ${id}`);
    const earlier = await earlierResult<T>(tx.db, request);
    request.isRepeat = earlier !== undefined;
    if (earlier !== undefined) return { result: earlier, isRepeat: true };
    const result = await work(tx);
    const row = { caller: caller.name, id, argsHash: hashOf(content), result: encode<Json>(result), createdAt: tx.now };
    await tx.db.insertInto('requests').values(row).execute();
    return { result, isRepeat: false };
  });
}
