/** A request that was understood and turned down. The message names the cause and the next action. */
export class Refusal extends Error {
  constructor(
    readonly code: string,
    message: string,
    /** Further fields of the reply, beside `error`, such as `diagnostics`. */
    readonly extra: Record<string, unknown> = {},
  ) {
    super(message);
  }
}
