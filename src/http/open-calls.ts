import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

const finishPatienceMs = 2000;

/** The tool calls that have not been answered yet. */
export class OpenCalls {
  private readonly calls = new Map<ServerResponse, AbortController>();

  /** A signal that is aborted when the caller goes away or the service stops. */
  signalFor(response: ServerResponse): AbortSignal {
    if (response.closed) return AbortSignal.abort();
    const controller = new AbortController();
    this.calls.set(response, controller);
    response.once('close', () => {
      this.calls.delete(response);
      if (!response.writableFinished) controller.abort();
    });
    return controller.signal;
  }

  /** Ends long polls early, so that each caller gets a reply, with its run's id, and not a broken connection. */
  async finish(): Promise<void> {
    const answered = Promise.allSettled([...this.calls.keys()].map((response) => once(response, 'close')));
    for (const controller of this.calls.values()) controller.abort();
    await Promise.race([answered, sleep(finishPatienceMs)]);
  }
}
