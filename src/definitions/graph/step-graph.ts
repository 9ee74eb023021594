import type { DataPath, Diagnostics } from '../diagnostics.js';
import type { GraphStep } from './step-schema.js';

export interface StepNode {
  step: GraphStep;
  index: number;
  path: DataPath;
  /** Sets of steps are bit masks, which keeps the ancestry of 2,000 steps cheap. */
  bit: bigint;
  /** Through the `needs` that the author wrote. */
  ancestors: bigint;
  needs: Set<StepNode>;
  /** The condition whose loop repeats this step. */
  loopSource?: StepNode;
}

export function isUpstream(upstream: StepNode, of: StepNode): boolean {
  return (of.ancestors & upstream.bit) !== 0n;
}

/** Gives the steps by key, or undefined when keys repeat or `needs` is broken. */
export function linkSteps(steps: GraphStep[], diagnostics: Diagnostics): Map<string, StepNode> | undefined {
  const nodes = new Map<string, StepNode>();
  for (const [index, step] of steps.entries()) {
    const path = ['workflow', 'steps', index];
    if (nodes.has(step.key)) {
      diagnostics.error([...path, 'key'], 'duplicate_step', `Two steps have the key "${step.key}". Rename one.`);
      return undefined;
    }
    nodes.set(step.key, { step, index, path, bit: 1n << BigInt(index), ancestors: 0n, needs: new Set() });
  }
  for (const node of nodes.values()) {
    for (const [index, key] of node.step.needs.entries()) {
      const needed = nodes.get(key);
      if (needed) node.needs.add(needed);
      else
        diagnostics.unknown(
          [...node.path, 'needs', index],
          'unknown_step',
          `There is no step "${key}".`,
          key,
          nodes.keys(),
        );
    }
  }
  const order = sortSteps(nodes, diagnostics, 'Remove one of these "needs".');
  for (const node of order ?? []) {
    for (const needed of node.needs) node.ancestors |= needed.ancestors | needed.bit;
  }
  return order && nodes;
}

/** Dependency order; among the steps that are ready, file order. Reports a cycle, with `fix`, and gives undefined. */
export function sortSteps(nodes: Map<string, StepNode>, diagnostics: Diagnostics, fix: string): StepNode[] | undefined {
  const all = [...nodes.values()];
  const unmet = all.map((node) => node.needs.size);
  const dependents = all.map((): number[] => []);
  for (const node of all) for (const needed of node.needs) dependents[needed.index]?.push(node.index);
  const order: StepNode[] = [];
  for (let next = all[unmet.indexOf(0)]; next; next = all[unmet.indexOf(0)]) {
    order.push(next);
    for (const index of [next.index, ...(dependents[next.index] ?? [])]) unmet[index] = (unmet[index] ?? 0) - 1;
  }
  const isStuck = (node: StepNode) => unmet[node.index] !== -1;
  const trail = new Set<StepNode>();
  let node = all.find(isStuck);
  for (; node && !trail.has(node); node = [...node.needs].find(isStuck)) trail.add(node);
  if (!node) return order;
  const cycle = [...[...trail].slice([...trail].indexOf(node)), node].map(({ step }) => step.key);
  diagnostics.error(
    [...node.path, 'needs'],
    'needs_cycle',
    `These steps wait for each other: ${cycle.join(' -> ')}. ${fix}`,
  );
  return undefined;
}
