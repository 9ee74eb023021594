import { temporalBinary } from '../../src/host/temporal-binary.js';

/** Installs Temporal, if the machine has none, before any test's clock is running. */
export async function setup() {
  await temporalBinary((folder) => console.log(`Installing the Temporal CLI into ${folder}`));
}
