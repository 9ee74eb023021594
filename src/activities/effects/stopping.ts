import { StepFailure } from '../../interpreter/failure.js';

/** For work that others share, such as a handshake: a step that is stopped leaves it running, and only stops waiting. */
export function unlessStopped<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const stop = () => reject(new StepFailure('cancelled', 'The call was stopped.'));
    signal.addEventListener('abort', stop);
    if (signal.aborted) stop();
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', stop));
  });
}
