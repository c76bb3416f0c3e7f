// Root in a guest can do what root can on a machine of its own, and the firewall holds throughout.
import { installDebs } from './world/debs.mjs';

import assert from 'node:assert/strict';
import { before, describe, it } from 'node:test';
import { SLOW, onlyMicroVms, succeeded } from './harness.mjs';
import { inject } from './world/checks.mjs';
import { startOrigin } from './world/origins.mjs';
import { BUNDLE, OWN_CA } from './world/probe.mjs';
import { TUNNEL, startWireguard } from './world/wireguard.mjs';
import { describeWorld } from './world/world.mjs';

const HOUR = 3_600_000;
const CURL = { unresolved: 6, refused: 7, timedOut: 28, reset: 35, untrusted: 60 };

// There is no registry, so the image gets the guest's own shell and curl.
const MAKE_CONTEXT = `mkdir -p context/root/tmp; cd context
  programs='/bin/sh /bin/cat /bin/curl'
  cp -L --parents $programs $(ldd $programs | grep -o '/[^ :]* ' | sort -u) root
  cat >Dockerfile <<END
FROM scratch
COPY root /
RUN curl -fsS -o /fetched http://\\$(cat /tmp/plain)/build
CMD ["cat", "/fetched"]
END`;

function define(world, home) {
  let box, policy, api, plain, denied, closed;
  const allow = (wish) => home.call('POST', `${box.path}/network-policy`, wish);

  /** Runs a script as root, with more patience than the harness has. */
  async function attempt(script) {
    const command = await box.start(['bash', '-euo', 'pipefail', '-c', script], { sudo: true });
    const wait = await home.api('GET', `${command.path}?wait=true`, undefined, { patience: HOUR });
    return { ...(await command.logs()), status: wait.body.command.exitCode };
  }
  const sudo = async (script) => succeeded(await attempt(script));

  /** Asserts how a script fails, and that no stand-in saw any of it. */
  async function assertBlocked(script, status) {
    let result;
    const seen = await world.during(async () => (result = await attempt(script)));
    assert.equal(result.status, status, result.stderr);
    assert.deepEqual(seen, []);
  }

  before(async () => {
    api = await startOrigin(world, 'api.test');
    denied = await startOrigin(world, 'denied.test');
    plain = await startOrigin(world, 'plain.test', undefined, { authority: null });
    closed = await startOrigin(world, 'closed.test', undefined, { range: 'closed' });
    policy = {
      allow: { 'api.test': [inject({ 'x-key': 'secret' })] },
      subnets: { allow: [`${plain.address}/32`] },
    };
    box = await home.create({ networkPolicy: policy, timeout: 2 * HOUR });
    await installDebs(box);
  });

  it('has loop and tun devices, with no modprobe', async () => {
    const script = `ip tuntap add tun0 mode tun; ls /sys/class/net/tun0/tun_flags
      ip link delete tun0; truncate -s 1M /tmp/disk
      losetup --find --show /tmp/disk; losetup --detach-all`;
    assert.equal(await sudo(script), '/sys/class/net/tun0/tun_flags\n/dev/loop0');
  });

  describe('FUSE', () => {
    it('is mounted by the default user, and passes reads and writes', async () => {
      await box.sh('mkdir real seen; echo one >real/a; bindfs --no-allow-other real seen');
      const script = 'stat -fc %T seen; cat seen/a; echo two >seen/b; cat real/b';
      assert.match(await box.sh(script), /^fuse(blk)?\none\ntwo$/);
    });

    it('does not keep the sandbox from stopping', async () => {
      await box.sh('echo three >seen/c');
      assert.equal((await box.stop()).session.stopReason, 'requested');
      await box.resume();
      assert.equal(await box.sh('ls seen; cat real/c'), 'three');
    });
  });

  describe('WireGuard', () => {
    const fetch = `curl -fsS --max-time 20 http://${TUNNEL.peer}/`;
    const withPeer = () => ({ subnets: { allow: [`${peer.address}/32`] } });
    let peer, inner;

    // A new interface shakes hands at once, where an old one would wait for a timer.
    const connect = () =>
      sudo(`ip link delete wg0 2>/dev/null || true; ip link add wg0 type wireguard
        echo '${peer.config}' | wg setconf wg0 /dev/stdin
        ip address add ${TUNNEL.guest}/24 dev wg0; ip link set wg0 up`);

    async function assertCutOff() {
      const received = peer.received();
      await assertBlocked(fetch, CURL.timedOut);
      assert.equal(peer.received(), received);
    }

    before(async () => {
      peer = await startWireguard(world);
      const place = { authority: null, address: TUNNEL.peer };
      inner = await startOrigin(world, [], undefined, place);
    });

    it('does not reach a peer that the policy leaves out', async () => {
      await connect();
      await assertCutOff();
      assert.match(await sudo('wg show wg0 transfer'), /\t0\t[1-9]\d*$/, 'it sent no handshake');
    });

    it('makes a tunnel to one that it allows', async () => {
      await allow(withPeer());
      await connect();
      assert.equal(await sudo(fetch), `hello from ${TUNNEL.peer}`);
      assert.equal(inner.requests.pop().from, TUNNEL.guest);
      assert.ok(peer.received() > 0);
    });

    it('loses the tunnel when the policy changes', async () => {
      await allow(policy);
      await assertCutOff();
      await sudo('ip link delete wg0');
    });
  });

  describe('Docker', () => {
    const startDocker = () =>
      sudo(`dockerd >/tmp/dockerd.log 2>&1 &
        until docker version >/dev/null 2>&1; do
          kill -0 $! || { tail -n 30 /tmp/dockerd.log >&2; exit 1; }; sleep 2
        done`);
    const curl = (args, flags = '') => `docker run --rm ${flags} made curl -fsS ${args}`;
    const byAddress = (name, { address }) => `-k --resolve ${name}:443:${address} https://${name}`;

    before(async () => {
      await allow(policy);
      await startDocker();
    });

    it('builds an image, with a step that uses the network, and runs it', async () => {
      await sudo(`${MAKE_CONTEXT}\necho ${plain.address} >root/tmp/plain; docker build -t made .`);
      assert.equal(plain.requests.pop().url, '/build');
      assert.equal(await box.sh('docker run --rm made'), `hello from ${plain.address}`);
    });

    it('keeps its data on a real file system', async () => {
      assert.equal(await sudo("docker info --format '{{.Driver}}'"), 'overlay2');
    });

    it("has a container trust the sandbox's authority once it is mounted", async () => {
      const other = `-v /tmp/other.pem:${BUNDLE}:ro`;
      await sudo(`echo '${world.authorities.company.pem}' >/tmp/other.pem`);
      assert.equal((await attempt(curl('https://api.test', other))).status, CURL.untrusted);
      assert.deepEqual(api.requests, []);

      const own = `-v ${OWN_CA}:${BUNDLE}:ro`;
      assert.equal(await sudo(curl('https://api.test', own)), `hello from ${api.address}`);
      assert.equal(api.requests.pop().headers['x-key'], 'secret');
    });

    it('holds containers to the policy, privileged ones too', async () => {
      await assertBlocked(curl('-k https://denied.test'), CURL.unresolved);
      const direct = byAddress('denied.test', denied);
      await assertBlocked(curl(direct), CURL.reset);
      await assertBlocked(curl(direct, '--privileged --network host'), CURL.reset);

      await allow({ mode: 'allow-all' });
      assert.equal(await sudo(curl(direct)), `hello from ${denied.address}`);
      await assertBlocked(curl(byAddress('closed.test', closed)), CURL.refused);
    });

    it('has its images, volumes and containers after a resume', async () => {
      await sudo(`docker run --name kept -v data:/data made sh -c 'echo a >/data/a; echo b >/b'`);
      await box.stop();
      await box.resume();
      await startDocker();
      const script = `docker run --rm -v data:/data made cat /data/a
        docker cp kept:/b - | tar -xO`;
      assert.equal(await sudo(script), 'a\nb');
    });
  });
}

const skip = onlyMicroVms('loop or tun devices, FUSE, WireGuard or Docker').skip || SLOW.skip;
describeWorld('root in a guest', {}, define, { skip, timeout: 2 * HOUR });
