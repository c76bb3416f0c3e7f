// The other official clients give and update policies too.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { NODE20, PYTHON, ROOT } from '../clients/harness.mjs';
import { launchClient } from './clients/run.mjs';
import { SDKS, needs, succeeded } from './harness.mjs';
import { inject } from './world/checks.mjs';
import { startOrigin } from './world/origins.mjs';
import { startSdk } from './world/sdk.mjs';
import { describeWorld, here } from './world/world.mjs';

const CLI = [NODE20, join(ROOT, 'node_modules/sandbox/bin/sandbox.mjs')];
const SCRIPT = 'curl -s https://api.test/v1 https://web.test/v1 || true';

describeWorld('a policy from', {}, (world, home) => {
  let api, web;
  before(async () => {
    [api, web] = [await startOrigin(world, 'api.test'), await startOrigin(world, 'web.test')];
  });

  const client = async (...argv) => succeeded(await launchClient(home, argv).done);

  /** `run` tries SCRIPT with api.test allowed, and then with the address of web.test alone. */
  async function assertObeyed(key, run) {
    const seen = await world.during(async () => {
      assert.deepEqual(
        await run(`${web.address}/32`),
        [api, web].map(({ address }) => `hello from ${address}`),
      );
    }, 'request');
    assert.deepEqual(
      seen.map(({ name, headers }) => [name, headers['x-key']]),
      [
        ['api.test', key],
        ['web.test', undefined],
      ],
    );
  }

  const [, sdk3] = SDKS;
  it(sdk3.label, needs(sdk3.node), () =>
    assertObeyed('secret', async (cidr) => {
      const rules = [inject({ 'x-key': 'secret' }, { path: { startsWith: '/v1' } })];
      const guest = await startSdk(
        world,
        home,
        sdk3,
      )({ networkPolicy: { allow: { 'api.test': rules } } });
      const first = await guest.sh(SCRIPT);
      await guest.allow({ subnets: { allow: [cidr] } });
      return [first, await guest.sh(SCRIPT)];
    }),
  );

  it('vercel-sandbox for Python', () =>
    assertObeyed('secret', async (cidr) =>
      JSON.parse(await client(PYTHON, here('sdk.py'), SCRIPT, cidr)),
    ));

  it('the sandbox CLI', needs(NODE20), () =>
    assertObeyed(undefined, async (cidr) => {
      const cli = (words, ...args) => client(...CLI, ...words.split(' '), ...args);
      const attempt = async () => (await home.get('cli')).sh(SCRIPT);
      await cli('create --name cli --allowed-domain api.test');
      const first = await attempt();
      await cli('config network-policy cli --allowed-cidr', cidr);
      return [first, await attempt()];
    }),
  );
});
