import type { catalogOverview } from '../service/catalog-overview.js';
import { admin } from './service-calls.js';
import { printTable } from './table.js';
import { print, printJson } from './terminal.js';

export async function listCatalog({ json }: { json?: boolean }): Promise<void> {
  const { workflows, agents } = await admin<Awaited<ReturnType<typeof catalogOverview>>>('catalog');
  if (json) return printJson({ workflows, agents });
  if (workflows.length === 0) print('No workflows. Save one with `holdfast import`.');
  else {
    printTable(
      ['WORKFLOW', 'INPUTS', 'FROM', 'DESCRIPTION', 'ERROR'],
      workflows.map(({ name, inputs, file, description, error }) => [
        name,
        Object.keys(inputs).join(', '),
        file ?? 'saved',
        description,
        error,
      ]),
    );
  }
  if (agents.length === 0) return;
  print('');
  printTable(
    ['AGENT', 'NAME', 'MODEL', 'STATUS'],
    agents.map(({ handle, name, model, status }) => [handle, name, model, status]),
  );
}
