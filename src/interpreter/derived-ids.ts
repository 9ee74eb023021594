/* ULIDs that follow from a run and a place in it, so that they need no storing and no randomness. */

export function attemptUlid(runId: string, attemptRef: string): string {
  return derive(runId, `attempt ${attemptRef}`);
}

export function waitUlid(runId: string, round: string): string {
  return derive(runId, `wait ${round}`);
}

export function keyPrefixUlid(runId: string, callerKey: string): string {
  return derive(runId, `keys ${callerKey}`);
}

/** The run's time, then 64 bits of FNV-1a. They name things and guard nothing, and the sandbox has no crypto. */
function derive(runId: string, place: string): string {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(runId + place)) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return runId.slice(0, 10) + hash.toString(16).padStart(16, '0').toUpperCase();
}
