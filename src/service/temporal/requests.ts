import { type Client, isGrpcServiceError, ScheduleNotFoundError, WorkflowNotFoundError } from '@temporalio/client';

const notFound = 5;

/** Without a deadline, a call to a server that is down takes 19 s to fail. */
export function within<T>(client: Client, deadlineMs: number, request: () => Promise<T>): Promise<T> {
  return client.withDeadline(Date.now() + deadlineMs, request);
}

export async function unlessMissing<T>(reply: Promise<T>): Promise<T | undefined> {
  try {
    return await reply;
  } catch (error) {
    const isMissing = error instanceof WorkflowNotFoundError || error instanceof ScheduleNotFoundError;
    if (isMissing || (isGrpcServiceError(error) && error.code === notFound)) return undefined;
    throw error;
  }
}
