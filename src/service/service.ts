import type { Logger } from 'pino';
import type { CallbackTokens } from '../activities/callback-tokens.js';
import type { Connections } from '../activities/connections/connections.js';
import type { Settings } from '../activities/settings.js';
import type { Store } from '../store/store.js';
import type { Temporal } from './temporal/temporal.js';

/** What the use cases work with. Each use case is a function that takes this first. */
export interface Service {
  store: Store;
  settings: Settings;
  temporal: Temporal;
  callbacks: CallbackTokens;
  connections: Connections;
  /** The ids of the tools that need no connection. */
  builtInTools: string[];
  log: Logger;
}
