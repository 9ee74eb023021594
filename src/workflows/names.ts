import { defineSearchAttributeKey } from '@temporalio/common';
import type { Startable } from '../activities/contract.js';
import type { RawSignal } from '../activities/signals.js';

/* How runs appear in Temporal. Both the service and a parent run start executions with this. */

export interface WorkflowInput {
  runId: string;
  epoch: number;
  /** What the execution before this one received too late to report. */
  carried?: { signals: RawSignal[]; cancelRequested: boolean };
}

/** It carries nothing: the run reads its messages from the store, so no signal can pose as one. */
export const wakeSignal = 'holdfast_wake';

export const searchAttributes = {
  status: defineSearchAttributeKey('HoldfastStatus', 'KEYWORD'),
  version: defineSearchAttributeKey('HoldfastVersion', 'KEYWORD'),
  context: defineSearchAttributeKey('HoldfastContext', 'KEYWORD'),
  root: defineSearchAttributeKey('HoldfastRoot', 'KEYWORD'),
};

/** The time that a dead worker's task takes to reach another. It must also cover the replay of one history. */
export const workflowTaskTimeout = '3s';

export function workflowTypeOf(run: Startable): string {
  return `holdfast.${run.workflowKey}`;
}

export function startOptionsOf(run: Startable, withSearchAttributes: boolean) {
  const attributes = [
    { key: searchAttributes.status, value: 'running' },
    { key: searchAttributes.version, value: run.version },
    { key: searchAttributes.root, value: run.rootId },
    ...(run.contextRef ? [{ key: searchAttributes.context, value: run.contextRef.slice(0, 255) }] : []),
  ];
  return {
    workflowId: run.id,
    args: [{ runId: run.id, epoch: run.epoch }] as [WorkflowInput],
    workflowIdReusePolicy: 'ALLOW_DUPLICATE_FAILED_ONLY',
    workflowTaskTimeout,
    staticSummary: summaryText(`${run.name} (${run.version})`),
    ...(withSearchAttributes && { typedSearchAttributes: attributes }),
  } as const;
}

/** Temporal Web reads these fields as Markdown. */
export function plainText(text: string): string {
  return text
    .replace(/[\s\p{Cc}\p{Cs}]+/gu, ' ')
    .replace(/[\\`*<>|~&]|\](?=[([])|(?<![a-z0-9])_|_(?![a-z0-9])/gi, '\\$&');
}

/** The server refuses a summary of more than 400 bytes. */
export function summaryText(text: string): string {
  return [...plainText(text)].slice(0, 90).join('');
}
