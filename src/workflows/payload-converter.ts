import { defaultPayloadConverter, type Payload, type PayloadConverter } from '@temporalio/common';

/** The SDK fails a workflow task for good on a signal that it cannot decode, such as an encrypted one. */
export const payloadConverter: PayloadConverter = {
  toPayload: (value) => defaultPayloadConverter.toPayload(value),
  fromPayload<T>(payload: Payload) {
    try {
      return defaultPayloadConverter.fromPayload<T>(payload);
    } catch {
      return 'A payload that is not plain JSON.' as T;
    }
  },
};
