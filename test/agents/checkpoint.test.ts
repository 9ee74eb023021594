import { expect, test } from 'vitest';
import { checkpointTool } from '../../src/activities/agents/checkpoint.js';
import type { AgentTurn } from '../../src/activities/agents/turn.js';

function checkpoint(input: Record<string, string | number>, deferralsLeft: number) {
  const turn = { progress: { notes: {} } } as AgentTurn;
  return checkpointTool(turn, { endsAt: Date.now() + 60_000, deferralsLeft }).call(input);
}

const wait = { state: 'wait', afterSeconds: 1, reason: 'Building.' };
const accepted = { value: { checkpointed: true } };

test.each([
  [wait, 1, accepted],
  [wait, 0, { error: expect.stringContaining('120 times') }],
  [{ state: 'done' }, 0, accepted],
  [{ ...wait, afterSeconds: 61 }, 1, { error: expect.stringContaining('window') }],
  [{ ...wait, reason: ' ' }, 1, { error: expect.stringContaining('needs') }],
  [{ state: 'wait', reason: 'Building.' }, 1, { error: expect.stringContaining('needs') }],
])('the checkpoint %j with %i waits left', (input, deferralsLeft, outcome) => {
  expect(checkpoint(input, deferralsLeft)).toEqual(outcome);
});
