// A WireGuard peer on the far side. It runs in user space, so the host's kernel needs no module.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { launch } from '../harness.mjs';

/** The addresses within the tunnel. Nothing else leads to them. */
export const TUNNEL = { peer: '192.0.2.1', guest: '192.0.2.2' };
const PORT = 51820;

function makeKeys(world) {
  const secret = `${world.run(['wg', 'genkey'])}`.trim();
  return { secret, shown: `${world.run(['wg', 'pubkey'], { input: secret })}`.trim() };
}

/**
 * Starts the peer at a new open address. Returns `{ address, config, received }`: the guest's file
 * for `wg setconf`, and a function that gives the bytes which the peer has had from the guest.
 */
export async function startWireguard(world) {
  const [address, ours, theirs] = [world.address(), makeKeys(world), makeKeys(world)];
  const file = join(world.dir, 'peer.conf');
  const describe = (own, other, inner, more) =>
    `[Interface]\nPrivateKey=${own.secret}\nListenPort=${PORT}\n` +
    `[Peer]\nPublicKey=${other.shown}\nAllowedIPs=${inner}/32\n${more}\n`;
  writeFileSync(file, describe(ours, theirs, TUNNEL.guest, ''), { mode: 0o600 });

  // It keeps its control socket in /run, so it gets one of its own.
  const script = `mount -t tmpfs none /run; ip address add ${address}/24 dev far
    wireguard-go --foreground wg0 & until wg setconf wg0 "$1" 2>/dev/null; do sleep 0.1; done
    ip link set wg0 up; ip route add ${TUNNEL.guest} dev wg0; echo ready; wait`;
  const argv = [...world.onFarSide, 'unshare', '--mount', 'sh', '-ec', script, '-', file];
  const { child, says } = launch(argv, { timeout: 0, detached: true });
  world.atEnd(() => process.kill(-child.pid));
  await says(/^ready$/m);

  const show = ['nsenter', '--mount', '--net', `--target=${child.pid}`, 'wg', 'show', 'wg0'];
  return {
    address,
    config: describe(theirs, ours, TUNNEL.peer, `Endpoint=${address}:${PORT}`),
    received: () => Number(`${world.run([...show, 'transfer'])}`.split('\t')[1]),
  };
}
