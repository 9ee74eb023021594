// Stands in for an outside service. It knows nothing of Holdfast: it inspects an archive and POSTs to a URL.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

const [inbox] = process.argv.slice(2);
const archive = readFileSync(join(inbox, 'release.tgz'));
const entries = execFileSync('tar', ['-tzf', join(inbox, 'release.tgz')], { encoding: 'utf8' }).split('\n');
const findings = {
  sha256: createHash('sha256').update(archive).digest('hex'),
  files: entries.filter((entry) => entry !== '' && !entry.endsWith('/')).length,
  bytes: archive.length,
};

const response = await fetch(readFileSync(join(inbox, 'reply-to'), 'utf8'), {
  method: 'POST',
  headers: { 'content-type': 'application/json' },
  body: JSON.stringify(findings),
});
if (!response.ok) throw new Error(`The callback was refused with ${response.status}: ${await response.text()}`);
console.log(`Process ${process.pid} counted ${findings.files} files and called back: HTTP ${response.status}.`);
