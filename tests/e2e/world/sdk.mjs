// Sandboxes that the published SDK makes and drives.
import { launchClient } from '../clients/run.mjs';
import { OWN, SDKS, succeeded } from '../harness.mjs';
import { makeCaller } from './calls.mjs';
import { Probe } from './probe.mjs';
import { here } from './world.mjs';

/** SDK 5. Without a Node for it the tests still run, with SDK 3. */
export const NEWEST_SDK = SDKS.find(({ node }) => node);

class Guest {
  constructor(call, box) {
    Object.assign(this, { call, box, name: box.name });
  }

  /** Replaces the policy, live. Returns it as the SDK reads it back. */
  allow(policy) {
    return this.call('call', this.name, 'updateNetworkPolicy', policy);
  }

  update(params) {
    return this.call('call', this.name, 'update', params);
  }

  /** A property of the sandbox, as the SDK gets it anew. */
  fetched(property) {
    return this.call('fetched', this.name, property);
  }

  run(script, options) {
    const args = ['-euo', 'pipefail', '-c', script];
    return this.call('run', this.name, { cmd: 'bash', args, ...options });
  }

  async sh(script, options) {
    return succeeded(await this.run(script, options));
  }

  sudo(script) {
    return this.sh(script, { sudo: true });
  }

  write(path, content) {
    return this.call('write', this.name, path, content.toString('base64'));
  }

  async read(path) {
    return Buffer.from(await this.call('read', this.name, path), 'base64');
  }

  async fork() {
    return new Guest(this.call, await this.box.home.get(await this.call('fork', this.name)));
  }

  probe() {
    return Probe.start(this.box);
  }

  stop() {
    return this.call('call', this.name, 'stop');
  }

  /** The SDK resumes a stopped sandbox when it is used. */
  async resume() {
    await this.sh('true');
    this.box = await this.box.home.get(this.name);
  }

  /** The network log's entries after `cursor`, and the cursor after them. */
  async log(cursor) {
    const entries = [];
    for (;;) {
      const query = new URLSearchParams(cursor ? { cursor } : {});
      const path = `${OWN}/sandboxes/${this.name}/network-log?${query}`;
      const page = await this.box.home.call('GET', path);
      cursor = page.cursor;
      if (page.entries.length === 0) return { entries, cursor };
      entries.push(...page.entries);
    }
  }
}

/**
 * Returns a function that makes a sandbox as `Sandbox.create` does, at the daemon's present URL.
 * Its second argument may have `drives` and `frozen`, each from a path to a drive's name.
 */
export function startSdk(world, home, sdk = NEWEST_SDK) {
  const token = `VERCEL_OIDC_TOKEN=${home.token}`;
  const argv = ['env', token, sdk.node, here('sdk-server.mjs'), sdk.package];
  const { child } = launchClient(home, argv, { stdin: 'pipe', timeout: undefined });
  child.stderr.pipe(process.stderr, { end: false });
  world.atEnd(() => child.kill());
  const call = makeCaller((line) => child.stdin.write(line), child.stdout);
  return async (params = {}, mounts = {}) =>
    new Guest(call, await home.get(await call('create', params, mounts)));
}
