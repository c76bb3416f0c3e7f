// The broker, built natively with the sanitizers, between real clients and origins.
import { after, before, describe } from 'node:test';

import { describeHttp1 } from './broker/http1.mjs';
import { describeHttp2 } from './broker/http2.mjs';
import { rig } from './broker/rig.mjs';
import { describeRules } from './broker/rules.mjs';
import { describeStreams } from './broker/streams.mjs';
import { describeTls } from './broker/tls.mjs';

const PAIRINGS = [
  ['h1', 'h1'],
  ['h2', 'h1'],
  ['h2', 'h2'],
];

describe('the broker', () => {
  before(() => rig.start());
  after(() => rig.stop());

  for (const [guest, upstream] of PAIRINGS) {
    describe(`from ${guest} to ${upstream}`, { timeout: 120_000 }, () => {
      describeRules(guest, upstream);
      describeStreams(guest, upstream);
    });
  }
  describe('HTTP/1', { timeout: 120_000 }, describeHttp1);
  describe('HTTP/2', { timeout: 120_000 }, describeHttp2);
  describe('TLS', { timeout: 120_000 }, describeTls);
});
