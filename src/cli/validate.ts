import { parse } from 'node:path';
import { checkChildren } from '../definitions/children.js';
import { type Compiled, compileDefinition } from '../definitions/compile.js';
import type { Diagnostic } from '../definitions/diagnostics.js';
import { messageOf } from '../interpreter/failure.js';
import type { ChildTarget, Plan } from '../interpreter/plan.js';
import { kindByName } from './import/discovery.js';
import { readTool } from './import/tool-files.js';
import { diagnosticLine, diagnosticsIn, readSource } from './source-file.js';
import { counted, print, printJson } from './terminal.js';

/** An Agent or a user tool's manifest is valid with no plan. */
type Checked = Compiled | { valid: true; diagnostics: Diagnostic[]; plan?: undefined };

async function checkFile(file: string): Promise<Checked> {
  const kind = kindByName(file);
  try {
    if (kind === 'tool') readTool(file);
    else if (kind === 'agent') (await import('./import/agent-files.js')).checkAgentFile(file);
    else return compileDefinition({ text: readSource(file), defaultName: parse(file).name });
    return { valid: true, diagnostics: [] };
  } catch (error) {
    const diagnostics = diagnosticsIn(error);
    if (diagnostics.length > 0) return { valid: false, diagnostics };
    const place = { path: '', line: 1, column: 1 };
    return {
      valid: false,
      diagnostics: [{ severity: 'error', code: 'unreadable_file', message: messageOf(error), ...place }],
    };
  }
}

export async function validate(paths: string[], { json }: { json?: boolean }): Promise<void> {
  const compiled = await Promise.all(paths.map(async (file) => ({ file, result: await checkFile(file) })));
  const plans = compiled.flatMap(({ result }) => (result.valid && result.plan) || []);
  const resolve = ({ key, version }: ChildTarget): Plan | undefined =>
    plans.find((plan) => plan.key === key && (version === undefined || plan.version === version));

  const files = compiled.map(({ file, result }) => {
    const diagnostics = [
      ...result.diagnostics,
      ...(result.valid && result.plan ? checkChildren(result.plan, resolve) : []),
    ];
    const valid = result.valid && diagnostics.every(({ severity }) => severity !== 'error');
    return {
      file,
      valid,
      ...(result.valid && result.plan && { format: result.format, key: result.plan.key }),
      diagnostics,
    };
  });
  const invalid = files.filter(({ valid }) => !valid).length;
  if (invalid > 0) process.exitCode = 1;
  if (json) {
    printJson({ valid: invalid === 0, files });
    return;
  }
  for (const { file, diagnostics } of files) {
    for (const diagnostic of diagnostics) print(diagnosticLine(file, diagnostic));
  }
  print(`${counted(files.length - invalid, 'file')} valid${invalid > 0 ? `, ${invalid} with errors` : ''}.`);
}
