import type { NativeConnectionOptions } from '@temporalio/worker';
import type { Logger } from 'pino';
import type { Environment } from './environment.js';
import type { ServiceRecord } from './service-record.js';

export interface TemporalTarget {
  connectionOptions: NativeConnectionOptions;
  namespace: string;
  webUrl?: string;
}

/** Temporal as the service sees it, embedded or external. */
export interface TemporalServer {
  /** Resolves once the namespace can be used. */
  ready(): Promise<TemporalTarget>;
  stop(): Promise<void>;
}

export interface TemporalContext {
  home: string;
  environment: Environment;
  log: Logger;
  report(change: Partial<ServiceRecord>): void;
}
