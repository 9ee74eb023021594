import {
  type DataConverter,
  ExternalStorage,
  type Payload,
  type StorageDriver,
  StorageDriverClaim,
} from '@temporalio/common';
import { getBlob, putBlob } from '../store/blobs.js';
import type { Store } from '../store/store.js';

/** Many payloads just under this size still fit one workflow task. */
const thresholdBytes = 16 * 1024;
const localArgument = Buffer.from('{"local":true,');

/** Keeps large payloads in the store, under their run, and leaves only a reference in Temporal's history. */
export function payloadStorage(store: Store): DataConverter {
  const driver: StorageDriver = {
    name: 'holdfast',
    type: 'holdfast.store',
    store: ({ target, limiter }, payloads) =>
      Promise.all(
        payloads.map(async (payload) => {
          const { data, metadata } = payload;
          const runId = (target?.kind !== 'nexus' && target?.id) || '';
          const hash = await limiter.permit(payload, () => putBlob(store, runId, data ?? new Uint8Array()));
          return new StorageDriverClaim({ runId, hash, encoding: Buffer.from(metadata?.encoding ?? []).toString() });
        }),
      ),
    retrieve: ({ limiter }, claims) =>
      Promise.all(
        claims.map(async (claim) => {
          const { runId = '', hash = '', encoding = '' } = claim.claimData;
          const data = await limiter.permit(claim, () => getBlob(store, runId, hash));
          return { metadata: { encoding: Buffer.from(encoding) }, data };
        }),
      ),
  };
  const isLocalArgument = ({ data }: Payload) =>
    localArgument.equals((data ?? new Uint8Array()).subarray(0, localArgument.length));
  const driverSelector = (_context: unknown, payload: Payload) => (isLocalArgument(payload) ? null : driver);
  return {
    externalStorage: new ExternalStorage({ drivers: [driver], driverSelector, payloadSizeThreshold: thresholdBytes }),
  };
}
