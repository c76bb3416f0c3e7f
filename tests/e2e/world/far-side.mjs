// Lives in the stand-ins' network namespace, where it makes sockets for the test's process. A
// socket stays in the namespace that it was made in, so the servers themselves can be in the test.
import { execFileSync } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer, isIPv6 } from 'node:net';

const ip = (words) => execFileSync('ip', words.split(' '));

process.on('message', async ({ protocol, address, port }) => {
  const isV6 = isIPv6(address);
  ip(`address replace ${address}/${isV6 ? 64 : 24} dev far${isV6 ? ' nodad' : ''}`);
  const socket =
    protocol === 'udp'
      ? createSocket(isV6 ? 'udp6' : 'udp4').bind(port, address)
      : createServer().listen(port, address);
  await once(socket, 'listening');
  process.send('bound', socket, () => socket.close());
});

ip(`link add far up type veth peer name near netns ${process.ppid}`);
ip('link set lo up');
process.send('linked');
