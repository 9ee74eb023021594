import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { inCheckout } from '../support/docs.js';

// It may be a release behind the rest of the SDK, and two copies of the SDK's protobuf definitions can refuse to load.
test('the package that downloads Temporal loads with the dependencies that the lockfile gives it', () => {
  const args = ['--print', 'typeof require("@temporalio/testing").TestWorkflowEnvironment.createLocal'];
  const { stdout, stderr } = spawnSync(process.execPath, args, { cwd: inCheckout('.'), encoding: 'utf8' });
  expect(stdout, stderr).toBe('function\n');
});
