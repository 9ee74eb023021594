import type { JsonObject } from './json.js';

/** A `*.tool.yaml` file: a local program that steps call through a pin. */
export type UserToolManifest = {
  schemaVersion: 1;
  id: string;
  revision: string;
  name: string;
  description: string;
  icon?: string;
  /** Relative to the manifest. */
  files: { path: string; executable?: boolean }[];
  process: { executable: string; args: string[]; inheritEnv?: string[] };
  limits: { timeoutSeconds: number; maxInputBytes: number; maxResultBytes: number; maxLogBytes: number };
  actions: UserToolAction[];
};

export type UserToolAction = {
  id: string;
  path: string[];
  name: string;
  description: string;
  inputSchema: JsonObject;
  outputSchema: JsonObject | boolean;
  execution: 'supported' | 'unsupported';
  unsupportedReason?: string;
  sideEffects: 'read' | 'write' | 'unknown';
  retry: 'idempotent' | 'manual';
};
