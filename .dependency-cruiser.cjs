// What each folder of src/ may import: `uses` freely, `types` only with `import type`.
const below = ['interpreter', 'definitions', 'store', 'activities'];
const layers = {
  interpreter: {},
  definitions: { uses: ['interpreter'] },
  store: { uses: ['interpreter/json', 'interpreter/state'], types: ['interpreter'] },
  activities: { uses: ['interpreter', 'store'] },
  workflows: { uses: ['interpreter'], types: ['activities'] },
  service: { uses: [...below, 'workflows/names'], types: ['workflows'] },
  mcp: { uses: ['service', 'interpreter', 'definitions'], types: below },
  http: { uses: ['service', 'interpreter', 'mcp'], types: below },
  host: { uses: [...below, 'workflows/names', 'service', 'mcp', 'http'], types: ['workflows'] },
  cli: { uses: [...below, 'service', 'mcp', 'http', 'host'] },
};

const within = (folders) => `^src/(${folders.join('|')})[/.]`;

const layerRules = Object.entries(layers).flatMap(([layer, { uses = [], types = [] }]) => [
  {
    name: `${layer}-layer`,
    from: { path: within([layer]) },
    to: { path: '^src/', pathNot: within([layer, ...uses, ...types]) },
  },
  {
    name: `${layer}-layer-types-only`,
    from: { path: within([layer]) },
    to: { path: '^src/', pathNot: within([layer, ...uses]), dependencyTypesNot: ['type-only'] },
  },
]);

const rules = [
  ...layerRules,
  { name: 'no-cycles', from: {}, to: { circular: true, viaOnly: { dependencyTypesNot: ['type-only'] } } },
  { name: 'resolvable', from: {}, to: { couldNotResolve: true } },
  {
    name: 'sandbox-has-no-node',
    from: { path: within(['interpreter', 'workflows']) },
    to: { dependencyTypes: ['core'] },
  },
  { name: 'interpreter-has-no-temporal', from: { path: within(['interpreter']) }, to: { path: '@temporalio/' } },
  {
    name: 'temporal-client-behind-service',
    from: { pathNot: within(['service', 'host']) },
    to: { path: '@temporalio/client/' },
  },
];

module.exports = {
  forbidden: rules.map((rule) => ({ ...rule, severity: 'error' })),
  options: {
    doNotFollow: { path: 'node_modules' },
    tsConfig: { fileName: 'tsconfig.json' },
    tsPreCompilationDeps: true,
    preserveSymlinks: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'require', 'node', 'default'] },
  },
};
