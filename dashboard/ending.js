// How a session ended, in words.
import { untrusted } from './untrusted.js';
import { muted } from './widgets.js';

/** @type {Record<string, string>} */
const ENDINGS = {
  requested: 'On request',
  snapshot: 'For a snapshot',
  timeout: 'At its timeout',
  exited: 'By itself',
  error: 'By an error',
};

/** @param {Session} session */
export const ending = ({ stopReason = '', stopDetail }) => [
  ENDINGS[stopReason] ?? stopReason,
  stopDetail && muted(': ', untrusted(stopDetail)),
];
