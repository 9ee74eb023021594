import { charge, chargeText } from './cel-cost.js';
import { type Overload, overload } from './cel-overloads.js';
import { Duration, quoted, Timestamp } from './cel-value.js';
import { parseIsoTime } from './iso-time.js';

const unitMs = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1, us: 1e-3, ns: 1e-6 };
const durationPart = /(\d+(?:\.\d+)?|\.\d+)(ms|us|ns|d|h|m|s)/g;

function parseDuration(text: string): Duration {
  charge(20);
  const unsigned = text.length > 64 ? '' : text.replace(/^[+-]/, '');
  if (unsigned === '' || (unsigned !== '0' && unsigned.replace(durationPart, '') !== '')) {
    throw new Error(`${quoted(text)} is not a duration such as "90s" or "1h30m"`);
  }
  const parts = [...unsigned.matchAll(durationPart)];
  const ms = parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * unitMs[unit as keyof typeof unitMs], 0);
  return new Duration(text.startsWith('-') ? -ms : ms);
}

function parseTimestamp(text: string): Timestamp {
  charge(20);
  const ms = parseIsoTime(text);
  if (ms === undefined) {
    throw new Error(`${quoted(text)} is not a time such as "2026-01-02T15:04:05Z" or a date such as "2026-01-02"`);
  }
  return new Timestamp(ms);
}

function offsetMs(zone: string, at: Timestamp): number {
  chargeText(zone.length);
  const offset = /^[+-]\d\d:\d\d$/.test(zone) ? zone : offsetName(zone, at);
  const [, sign, hours = 0, minutes = 0, seconds = 0] = /([+-])(\d\d):(\d\d)(?::(\d\d))?/.exec(offset) ?? [];
  return (sign === '-' ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
}

function offsetName(timeZone: string, at: Timestamp): string {
  charge(1500);
  return new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' }).format(at.ms);
}

function calendarField(read: (wallClock: Date) => number, durationUnitMs?: number): Overload[] {
  return [
    overload(['timestamp'], (time) => read(new Date(time.ms))),
    overload(['timestamp', 'string'], (time, zone) => read(new Date(time.ms + offsetMs(zone, time)))),
    ...(durationUnitMs ? [overload(['duration'], ({ ms }) => Math.trunc(ms / durationUnitMs))] : []),
  ];
}

export const timeFunctions: Record<string, Overload[]> = {
  timestamp: [
    overload(['string'], parseTimestamp),
    overload(['number'], (seconds) => new Timestamp(Math.round(seconds * 1000))),
    overload(['timestamp'], (time) => time),
  ],
  duration: [overload(['string'], parseDuration), overload(['duration'], (duration) => duration)],
  getFullYear: calendarField((date) => date.getUTCFullYear()),
  getMonth: calendarField((date) => date.getUTCMonth()),
  getDate: calendarField((date) => date.getUTCDate()),
  getDayOfMonth: calendarField((date) => date.getUTCDate() - 1),
  getDayOfWeek: calendarField((date) => date.getUTCDay()),
  getDayOfYear: calendarField((date) => (date.getTime() - date.setUTCMonth(0, 1)) / unitMs.d),
  getHours: calendarField((date) => date.getUTCHours(), unitMs.h),
  getMinutes: calendarField((date) => date.getUTCMinutes(), unitMs.m),
  getSeconds: calendarField((date) => date.getUTCSeconds(), unitMs.s),
  getMilliseconds: calendarField((date) => date.getUTCMilliseconds(), unitMs.ms),
};
