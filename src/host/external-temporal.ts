import { setTimeout as sleep } from 'node:timers/promises';
import { Connection, isGrpcServiceError } from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import type { TemporalContext, TemporalServer, TemporalTarget } from './temporal-server.js';

const grpcStatus = { notFound: 5, permissionDenied: 7, unauthenticated: 16 };

/** Why the namespace cannot be used yet, if it cannot. */
async function obstacle({ connectionOptions, namespace }: TemporalTarget): Promise<string | undefined> {
  const { address, tls, apiKey, metadata } = connectionOptions;
  // No interceptors: they would retry in silence.
  const connection = Connection.lazy({ address, tls, apiKey, metadata, interceptors: [] });
  try {
    await connection.withDeadline(Date.now() + 5000, () => connection.workflowService.describeNamespace({ namespace }));
    return undefined;
  } catch (error) {
    if (!isGrpcServiceError(error)) throw error;
    if (error.code === grpcStatus.unauthenticated || error.code === grpcStatus.permissionDenied) {
      throw new Error(
        `Temporal at ${address} refused access to the namespace "${namespace}": ${error.details} ` +
          'Check TEMPORAL_NAMESPACE, and TEMPORAL_API_KEY or the TLS settings.',
      );
    }
    return error.code === grpcStatus.notFound ? `it has no namespace "${namespace}"` : error.details;
  } finally {
    await connection.close();
  }
}

/** An existing cluster or Temporal Cloud, from the SDK's standard settings. */
export function externalTemporal({ environment, log, report }: TemporalContext): TemporalServer {
  const { connectionOptions, namespace = 'default' } = loadClientConnectConfig();
  const { address } = connectionOptions;
  if (!address) throw new Error('The Temporal profile names no address. Add one to it, or set TEMPORAL_ADDRESS.');
  const target = { connectionOptions, namespace, webUrl: environment.temporalWebUrl };
  report({ temporal: { address, namespace, webUrl: target.webUrl } });
  return {
    async ready() {
      for (let attempt = 0; ; attempt++) {
        const reason = await obstacle(target);
        if (reason === undefined) return target;
        log.warn(`Waiting for Temporal at ${address}: ${reason}`);
        report({ waitingFor: [`Temporal at ${address}: ${reason}`] });
        await sleep(Math.min(250 * 2 ** attempt, 5000));
      }
    },
    stop: async () => {},
  };
}
