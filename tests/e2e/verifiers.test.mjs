// The verifiers in clients/, with a request that a sandbox really had forwarded.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { defineSandboxProxy } from '../../clients/node/proxy.cjs';
import { PYTHON } from '../clients/harness.mjs';
import { launchClient } from './clients/run.mjs';
import { succeeded } from './harness.mjs';
import { startOrigin } from './world/origins.mjs';
import { describeWorld } from './world/world.mjs';

const forwardURL = 'https://proxy.test/in/';

describeWorld('a forwarded request', {}, (world, home) => {
  it('is accepted by the Node and Python verifiers', async () => {
    await startOrigin(world, 'api.test');
    const proxy = await startOrigin(world, 'proxy.test');
    const box = await home.create({ networkPolicy: { allow: { 'api.test': [{ forwardURL }] } } });
    await box.sh('curl -fsS "https://api.test/a?b=c"');
    const [{ url, headers }] = proxy.requests;

    // As `sandlot env` sets them.
    Object.assign(process.env, { SANDLOT_URL: home.url, VERCEL_OIDC_TOKEN: home.token });
    const handle = defineSandboxProxy(
      (request, { sandboxName }) => new Response(`${request.url} ${sandboxName}`),
      (_, error) => new Response(error.message),
    );
    const response = await handle(new Request(`https://proxy.test${url}`, { headers }));
    assert.equal(await response.text(), `https://api.test/a?b=c ${box.name}`);

    const program = `import json, sys
from sandlot.proxy import Verifier
sent = Verifier(forward_url=sys.argv[1], project_id=sys.argv[2]).verify(json.loads(sys.argv[3]))
print(sent.url, sent.sandbox_name)`;
    const args = [forwardURL, box.session.projectId, JSON.stringify(headers)];
    const result = await launchClient(home, [PYTHON, '-c', program, ...args]).done;
    assert.equal(succeeded(result), `https://api.test:443/a?b=c ${box.name}`);
  });
});
