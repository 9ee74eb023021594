import { join } from 'node:path';
import { pipelinesOf } from '../gc/pipelines.js';
import type { TestService } from '../support/service.js';

/** Puts a pipeline in the workflow folder of each service, and gives its path in the first. */
export function installPipeline(services: TestService | TestService[], name: string, pipeline: object): string {
  const all = [services].flat();
  for (const service of all) pipelinesOf(service).write(pipeline, name);
  return join(all[0].home, 'workflows', `${name}.yaml`);
}

export async function metricsOf({ url, tokens }: TestService): Promise<string> {
  return (await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${tokens.local}` } })).text();
}
