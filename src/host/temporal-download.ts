// Downloads the Temporal CLI to `bin/temporal` under the folder given as the argument. The SDK downloads only as part
// of starting a server, which sets up its once-per-process runtime: hence a process of its own.
import { mkdirSync, readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { TestWorkflowEnvironment } from '@temporalio/testing';

const downloadDir = join(String(process.argv[2]), 'bin');
try {
  mkdirSync(downloadDir, { recursive: true });
  const environment = await TestWorkflowEnvironment.createLocal({
    server: { executable: { type: 'cached-download', downloadDir }, startupTimeout: '60s' },
  });
  await environment.teardown();
  const [downloaded = ''] = readdirSync(downloadDir);
  renameSync(join(downloadDir, downloaded), join(downloadDir, 'temporal'));
} catch (error) {
  console.error((error as Error).message);
  process.exit(1);
}
