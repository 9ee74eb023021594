import { readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parseConfig } from '../../src/host/config-file.js';
import { parseSecrets } from '../../src/host/secrets-file.js';
import { blocksOf } from '../support/docs.js';
import { useService } from '../support/service.js';
import { saveCommands } from './fixtures.js';

const secretsIn = (text) => Object.fromEntries(parseSecrets(text, 'secrets.env'));
const configIn = (text) => parseConfig(text, '/home/config.yaml');
const example = (language) => blocksOf('docs/configuration.md', language)[0];

describe('secrets.env', () => {
  test.each([
    ['A=x\r\n\r\n# note\r\nB=y\r\n', { A: 'x', B: 'y' }],
    ['export A = x y ', { A: 'x y' }],
    ['A=p#ss==\nB=#1\nC=', { A: 'p#ss==', B: '#1', C: '' }],
    ["A=it's $HOME\\n", { A: "it's $HOME\\n" }],
    ['A=" x # y " # note', { A: ' x # y ' }],
    ['A=\'x\\n"\'\nB="x\\n\\"\\\\\\d"', { A: 'x\\n"', B: 'x\n"\\\\d' }],
    ['A="one\r\nB=two"\r\nC=пароль', { A: 'one\nB=two', C: 'пароль' }],
  ])('reads %j', (text, secrets) => {
    expect(secretsIn(text)).toEqual(secrets);
  });

  test.each([
    ['A=1\nhunter2', 'secrets.env:2: expected NAME=value'],
    ['A=hunter2 # note', 'Quote the value'],
    ['A="hunter2\nB=2', 'secrets.env:1: the quote that opens A is never closed'],
    ['A="hunter2"x', 'text follows the closing quote'],
    ['A="1\n"\nA=hunter2', 'secrets.env:3: A is set twice'],
  ])('refuses %j without showing it', (text, message) => {
    expect(() => secretsIn(text)).toThrow(message);
    expect(() => secretsIn(text)).not.toThrow('hunter2');
  });

  test("reads the manual's example", () => {
    expect(secretsIn(example('sh'))).toMatchObject({ TRACKER: 'p#ss=word', PHRASE: 'two words # and more' });
  });
});

describe('config.yaml', () => {
  test.each(['', '# nothing yet\r\n', '---\n', 'models:\n  # none\n'])('%j gives the defaults', (text) => {
    const workflowFolders = ['/home/workflows', join(homedir(), '.config/gc/workflows')];
    expect(configIn(text)).toEqual({ workflowFolders, inheritEnv: [], models: {}, connections: {} });
  });

  test("reads the manual's example", () => {
    const config = configIn(example('yaml'));
    expect(config.retentionMs).toBe(90 * 86_400_000);
    expect(config.workflowFolders).toContain(join(homedir(), 'ops/workflows'));
    expect(config.connections.files).toEqual({ command: 'mcp-server-filesystem', args: ['/srv/docs'], env: {} });
  });

  test.each([
    ['retention: 90', /:1:12: .*with its unit/],
    ['connections:\n  a: { url: "https://a.example", header: {} }', /:2:34: .*Did you mean "headers"/],
    ['connections:\n  a: { command: x, env: { PORT: 80 } }', /:2:33: .*Quote it/],
    ['connections: [a]', /:1:1: .*must be a map/],
    ['models:\n  a: { provider: openai-compatible, model: m }', /:2:3: "baseUrl" is required/],
    ['models:\n\ta: 1', /:2:1: .*tabs/],
  ])('refuses %j', (text, message) => {
    expect(() => configIn(text)).toThrow(message);
  });
});

describe('edits while the service runs', () => {
  const service = useService({
    env: { HOLDFAST_SECRET_WORD: 'from-environment', HOLDFAST_SECRET_BLANK: '', COLOUR: 'green' },
  });
  const problems = async () => JSON.parse((await service.cli(['status', '--json'])).stdout).problems;
  const outputOf = async (args) => (await service.pm('start', { ...args, waitSeconds: 50 })).run.outputJson.text;

  test('config.yaml takes effect, and a broken edit keeps the last good one', async () => {
    const colour = await saveCommands(service, 'settings.colour', 'printf %s "$COLOUR"');
    expect(await outputOf(colour)).toBe('');
    service.writeConfig({ inheritEnv: ['COLOUR'] });
    expect(await outputOf(colour)).toBe('green');
    service.writeConfig('inheritEnvv: []');
    expect(await outputOf(colour)).toBe('green');
    expect(await problems()).toEqual([expect.stringContaining('config.yaml:1:1')]);
    service.writeConfig('');
    expect(await problems()).toEqual([]);
  });

  test('secrets.env wins over the environment, and a broken edit keeps the last good one', async () => {
    const save = await saveCommands(service, 'settings.secret', 'printf %s ${secrets.WORD} > word');
    const word = () => outputOf(save).then(() => readFileSync(join(service.work, 'word'), 'utf8'));
    expect(await word()).toBe('from-environment');
    service.writeSecrets('\uFEFFWORD=from#file\r\n');
    expect(await word()).toBe('from#file');
    writeFileSync(join(service.home, 'secrets.env'), Buffer.from('\uFEFFWORD=other', 'utf16le'));
    expect(await word()).toBe('from#file');
    expect(await problems()).toEqual([expect.stringContaining('not UTF-8')]);
    expect((await service.cli(['run', save.workflowKey])).stderr.match(/warning: .*secrets\.env/g)).toHaveLength(1);
    expect((await service.gc('list_workflows')).settingsWarning).toMatch(/secrets\.env.*not UTF-8/s);
    const fresh = await saveCommands(service, 'settings.fresh', 'printf %s ${secrets.FRESH}');
    expect((await service.pm('start', fresh)).error.message).toMatch(/FRESH is not set.*not UTF-8/s);
    service.writeSecrets('');
    expect(await service.gc('list_workflows')).not.toHaveProperty('settingsWarning');
  });

  test('an empty variable is no secret, and one that only the CLI has is pointed out', async () => {
    const { workflowKey } = await saveCommands(service, 'settings.blank', 'printf %s ${secrets.BLANK}');
    const { code, stderr } = await service.cli(['run', workflowKey], { env: { HOLDFAST_SECRET_BLANK: 'late' } });
    expect(code).toBe(2);
    expect(stderr).toMatch(/BLANK is not set.*\nHOLDFAST_SECRET_BLANK is set here, but/);
  });
});
