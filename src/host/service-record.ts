import type { Role } from './environment.js';
import { homeFile } from './home.js';
import { isHomeLocked } from './home-lock.js';

/** What a running service tells the CLI about itself. */
export interface ServiceRecord {
  state: 'installing' | 'starting' | 'running' | 'stopping';
  /** What holds up the start or the stop. */
  waitingFor: string[];
  version: string;
  pid: number;
  role: Role;
  url: string;
  temporal?: { address: string; namespace: string; webUrl?: string; pid?: number };
}

export const serviceFile = homeFile<ServiceRecord>('service.json');

/** A killed service leaves its record behind, so the record counts only while the lock is held. */
export function liveRecord(home: string): ServiceRecord | undefined {
  return isHomeLocked(home) ? serviceFile.read(home) : undefined;
}
