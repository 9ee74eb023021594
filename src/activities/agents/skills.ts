import { isUtf8 } from 'node:buffer';
import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf, StepFailure } from '../../interpreter/failure.js';
import { overLimit } from '../../interpreter/limits.js';
import type { Persona } from '../../store/agents/tables.js';

const maxSkillBytes = 256 * 1024;

/** Throws `capability_unavailable`, with the cause. */
export async function readSkill(home: string, name: string): Promise<Persona['skills'][number]> {
  try {
    return { name, text: await textOf(join(home, 'skills', name, 'SKILL.md')) };
  } catch (thrown) {
    const message = `The Skill "${name}" cannot be used. ${messageOf(thrown)}`;
    throw new StepFailure('capability_unavailable', message, { retry: 'manual' });
  }
}

async function textOf(file: string): Promise<string> {
  const stats = await stat(file).catch(() => undefined);
  if (!stats?.isFile()) throw new Error(`There is no file ${file}.`);
  if (stats.size > maxSkillBytes) throw new Error(overLimit(file, stats.size, maxSkillBytes));
  const bytes = await readFile(file);
  if (!isUtf8(bytes)) throw new Error(`${file} is not UTF-8 text. Save it with the UTF-8 encoding.`);
  if (bytes.includes(0)) throw new Error(`${file} holds a NUL, as UTF-16 does. Save it as UTF-8, without any.`);
  const text = bytes.toString().replace(/\r\n?/g, '\n').trim();
  if (text === '') throw new Error(`${file} is empty.`);
  return text;
}
