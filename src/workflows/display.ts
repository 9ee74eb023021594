import { setCurrentDetails, upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import type { RunSummary, WaitingOn } from '../interpreter/protocol.js';
import { plainText, searchAttributes } from './names.js';

/* What an operator reads in Temporal Web. */

const awaited: Record<WaitingOn['kind'], string> = {
  callback: 'waits for a callback',
  gate: 'waits for a person to decide',
  child: 'waits for a child run',
  sleep: 'sleeps',
  retry: 'waits to be retried',
};

export function hasSearchAttributes(): boolean {
  return workflowInfo().typedSearchAttributes.get(searchAttributes.root) !== undefined;
}

export function stopReason({ status, error }: RunSummary): string {
  const where = error?.path ?? error?.stepKey;
  return `The run ${status === 'failed' ? status : `is ${status}`}${where ? ` at step ${where}` : ''}${error ? ` (${error.category}): ${error.message}` : '.'}`;
}

export function showSummary(summary: RunSummary): void {
  const { status, currentStep, waitingOn } = summary;
  const lines = waitingOn.map(({ path, kind, until }) => {
    const deadline = until ? ` until ${new Date(until).toISOString()}` : '';
    return `Step ${path} ${awaited[kind]}${deadline}.`;
  });
  if (status === 'running') lines.unshift(`Step ${currentStep} is running.`);
  else if (status !== 'waiting') lines.push(stopReason(summary));
  if (status === 'blocked' || status === 'halted')
    lines.push(`To go on, run: holdfast retry ${workflowInfo().workflowId}`);
  setCurrentDetails(lines.map(plainText).join('\n\n'));
  if (hasSearchAttributes() && workflowInfo().typedSearchAttributes.get(searchAttributes.status) !== status) {
    upsertSearchAttributes([{ key: searchAttributes.status, value: status }]);
  }
}
