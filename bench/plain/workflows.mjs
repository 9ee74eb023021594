// What one would write first: an interpreter with one ordinary activity a step, and the floors under any workflow.
import { condition, defineQuery, defineSignal, executeChild, proxyActivities, setHandler } from '@temporalio/workflow';

const activities = proxyActivities({ startToCloseTimeout: '5m' });

export async function interpret(steps) {
  const results = [];
  for (const step of steps) results.push(await run(step));
  return results.at(-1);
}

async function run(step) {
  if (step.command) return activities.command(step.command);
  if (step.tool) return activities.tool(step.tool, step.with);
  if (step.get) return activities.get(step.get);
  if (step.child) return executeChild(interpret, { args: [step.child] });
  const results = [];
  let next = 0;
  const lane = async () => {
    while (next < step.times) {
      const index = next++;
      results[index] = await run(step.each);
    }
  };
  await Promise.all(Array.from({ length: step.concurrency }, lane));
  return results;
}

export async function empty() {}

export async function signalled(url) {
  let isSignalled = false;
  setHandler(defineSignal('go'), () => {
    isSignalled = true;
  });
  setHandler(defineQuery('status'), () => 'waiting');
  await condition(() => isSignalled);
  await activities.get(url);
}
