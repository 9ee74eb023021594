import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import type { TestService } from '../support/service.js';

/** Puts a pipeline in the workflow folder of each service, and gives its path in the first. */
export function installPipeline(services: TestService | TestService[], name: string, pipeline: object): string {
  const [path] = [services].flat().map(({ home }) => {
    mkdirSync(join(home, 'workflows'), { recursive: true });
    const file = join(home, 'workflows', `${name}.yaml`);
    writeFileSync(file, stringify(pipeline));
    return file;
  });
  return path;
}

export async function metricsOf({ url, tokens }: TestService): Promise<string> {
  return (await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${tokens.local}` } })).text();
}
