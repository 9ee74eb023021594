import type { Compiled } from '../../definitions/compile.js';
import type { RunOptions } from '../../interpreter/state.js';
import { invalidDefinition, requireValid, resolveChildren } from '../catalog/lookup.js';
import { validate } from '../catalog/validation.js';
import type { Request } from '../requests.js';
import type { Service } from '../service.js';
import { checkMocks } from './mocks.js';
import { type Start, startRun } from './starting.js';

type TestRun = Pick<Start, 'inputs' | 'taskKey' | 'projectKey' | 'contextRef' | 'actorHandle'> &
  Pick<RunOptions, 'mocks' | 'mockOnly' | 'maxTransitions'>;

/** Runs a definition that is not saved. */
export async function startTestRun(service: Service, request: Request, compiled: Compiled, test: TestRun) {
  const { mocks, mockOnly, maxTransitions } = test;
  const validation = await validate(service, compiled);
  const started = await startRun(service, request, async () => {
    if (!validation.valid) throw invalidDefinition(validation.diagnostics);
    const revision = requireValid(compiled);
    const children = await resolveChildren(service, revision.plan);
    checkMocks(revision.plan, children, mocks ?? {});
    return { ...test, revision, children, family: 'pm', origin: 'test', options: { mocks, mockOnly, maxTransitions } };
  });
  return { ...started, validation };
}
