import { checkChildren } from '../../definitions/children.js';
import type { Compiled } from '../../definitions/compile.js';
import type { Diagnostic } from '../../definitions/diagnostics.js';
import { childTargetName, type Plan } from '../../interpreter/plan.js';
import type { Revision } from '../../store/revisions.js';
import { preflight } from '../preflight.js';
import { Refusal } from '../refusal.js';
import type { Service } from '../service.js';
import { resolveChildren } from './lookup.js';

export type Validation = { valid: boolean; contentHash?: string; diagnostics: Diagnostic[] };

/** What is wrong with the plan's calls. A child that is missing is left to the preflight. */
export function callErrors(plan: Plan, children: Map<string, Revision>): Diagnostic[] {
  const diagnostics = checkChildren(plan, (target) => children.get(childTargetName(target))?.plan);
  return diagnostics.filter(({ severity }) => severity === 'error');
}

/** Adds to the compiler's findings those that depend on what is installed here. */
export async function validate(service: Service, compiled: Compiled): Promise<Validation> {
  if (!compiled.valid) return { valid: false, diagnostics: compiled.diagnostics };
  const { plan, contentHash } = compiled;
  const diagnostics = [...compiled.diagnostics];
  const children = await resolveChildren(service, plan).catch((thrown) => {
    if (!(thrown instanceof Refusal)) throw thrown;
    diagnostics.push({
      severity: 'warning',
      code: 'child_invalid',
      message: thrown.message,
      path: '',
      line: 1,
      column: 1,
    });
    return new Map<string, Revision>();
  });
  const errors = callErrors(plan, children);
  const missing = (await preflight(service, { plan, children })).map(({ tolerable: _, ...warning }) => warning);
  const valid = errors.length === 0;
  return { valid, ...(valid && { contentHash }), diagnostics: [...errors, ...diagnostics, ...missing] };
}
