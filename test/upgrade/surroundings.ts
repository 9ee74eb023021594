import { sendJson, startMockHttp } from '../support/mock-http.js';
import { mockMcpStdio } from '../support/mock-mcp.js';
import { callTool, MockModel } from '../support/mock-model.js';
import type { ServiceOptions } from '../support/service.js';

const checkpoint = (input: object) => callTool('workflow_stage_checkpoint', input);
const never = () => new Promise<string>(() => {});

/**
 * The third parties of a saved home, in its life before it was saved or after. Runs reach them through secrets and
 * connections, which are not frozen, so a home can be opened anywhere.
 */
export async function startSurroundings(life: 'before-saving' | 'after-opening') {
  const [site, model] = await Promise.all([startMockHttp(), new MockModel().start()]);
  site.routes['/ping'] = (_, response) => sendJson(response, { pong: true });
  const isBefore = life === 'before-saving';
  const deferred = [checkpoint({ state: 'wait', afterSeconds: 8, reason: 'Building.' }), 'Still building.', never];
  model.script('', 'An answer.');
  model.script('Ship the build', ...(isBefore ? deferred : [checkpoint({ state: 'done' }), 'Built.', 'Shipped.']));
  model.script('Use a tool', ({ results }) => (results.length > 0 ? 'Used.' : callTool('scoped', { taskKey: 'T-1' })));
  const { default: local } = model.models;
  const options: ServiceOptions = {
    secrets: { LIFE: life, SITE_URL: `${site.url}/ping`, MODEL_URL: local.baseUrl },
    config: {
      models: { default: { ...local, baseUrl: '${{ secrets.MODEL_URL }}' } },
      connections: { mock: mockMcpStdio() },
    },
    env: {
      HOLDFAST_DATABASE_URL: undefined,
      HOLDFAST_TEMPORAL_ARGS: '--dynamic-config-value limit.historyCount.suggestContinueAsNew=100',
    },
  };
  return { options, model, stop: () => Promise.all([site.close(), model.stop()]) };
}
