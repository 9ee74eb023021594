import type { Diagnostic } from '../definitions/diagnostics.js';
import { variable } from '../host/environment.js';
import { Refusal } from '../service/refusal.js';
import { diagnosticLine, diagnosticsIn, isFile } from './source-file.js';

/** For `catch`: throws the refusal of a workflow again, with a line for each fault. */
export function listingFaults(target: string, heading: string) {
  return (error: Refusal): never => {
    const faults = diagnosticsIn(error);
    // The service's own message has the place of a fault in a file that only it has read.
    if (faults.length === 0 || !(isFile(target) || error.code === 'preflight_failed')) throw error;
    const lines = faults.map((fault) => (isFile(target) ? diagnosticLine(target, fault) : fault.message));
    throw new Refusal(error.code, [heading, ...lines, ...secretHints(faults)].join('\n'), error.extra);
  };
}

function secretHints(faults: Diagnostic[]): string[] {
  const words = faults.flatMap(({ code, message }) => (code === 'secret_missing' ? message.split(' ') : []));
  return [...new Set(words.map((word) => `HOLDFAST_SECRET_${word}`))]
    .filter(variable)
    .map(
      (name) => `${name} is set here, but the service was started without it. After \`holdfast stop\` it will take it.`,
    );
}
