import { readFileSync, statSync } from 'node:fs';
import { parse } from 'node:path';
import { checkChildren } from '../definitions/children.js';
import { type Compiled, compileDefinition } from '../definitions/compile.js';
import { decodeText } from '../definitions/source.js';
import { messageOf } from '../interpreter/failure.js';
import { limits, overLimit } from '../interpreter/limits.js';
import type { ChildTarget, Plan } from '../interpreter/plan.js';

function compileFile(file: string): Compiled {
  try {
    const { size } = statSync(file);
    if (size > limits.definitionBytes) throw new Error(overLimit('The definition', size, limits.definitionBytes));
    return compileDefinition({ text: decodeText(readFileSync(file), file), defaultName: parse(file).name });
  } catch (error) {
    const place = { path: '', line: 1, column: 1 };
    return {
      valid: false,
      diagnostics: [{ severity: 'error', code: 'unreadable_file', message: messageOf(error), ...place }],
    };
  }
}

const counted = (count: number, noun: string) => `${count} ${noun}${count === 1 ? '' : 's'}`;

export function validate(paths: string[], { json }: { json?: boolean }): void {
  const compiled = paths.map((file) => ({ file, result: compileFile(file) }));
  const plans = compiled.flatMap(({ result }) => (result.valid ? [result.plan] : []));
  const resolve = ({ key, version }: ChildTarget): Plan | undefined =>
    plans.find((plan) => plan.key === key && (version === undefined || plan.version === version));

  const files = compiled.map(({ file, result }) => {
    const diagnostics = [...result.diagnostics, ...(result.valid ? checkChildren(result.plan, resolve) : [])];
    const valid = result.valid && diagnostics.every(({ severity }) => severity !== 'error');
    return { file, valid, ...(result.valid && { format: result.format, key: result.plan.key }), diagnostics };
  });
  const invalid = files.filter(({ valid }) => !valid).length;
  if (invalid > 0) process.exitCode = 1;
  if (json) {
    console.log(JSON.stringify({ valid: invalid === 0, files }, null, 2));
    return;
  }
  for (const { file, diagnostics } of files) {
    for (const { line, column, severity, message, code } of diagnostics) {
      console.log(`${file}:${line}:${column}: ${severity}: ${message} [${code}]`);
    }
  }
  console.log(`${counted(files.length - invalid, 'file')} valid${invalid > 0 ? `, ${invalid} with errors` : ''}.`);
}
