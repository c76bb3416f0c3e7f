// Servers that are not the web's: bare TCP and UDP, PostgreSQL's TLS upgrade, and a proxy.
import * as http from 'node:http';
import { connect, createServer, isIP } from 'node:net';
import { TLSSocket } from 'node:tls';
import { lookUp, u16 } from './resolver.mjs';
import { HOST } from './world.mjs';

export const ECHO = 7;
export const CANCEL_REQUEST = Buffer.from('0000001004d2162e0000000100000002', 'hex');
export const SSL_REQUEST = u16(0, 8, 1234, 5679);
/** The address that the proxy dials from. */
export const PROXY_SOURCE = HOST.spare;

/** Hands each connection to `serve`. Either direction stays open when the other has ended. */
export function startTcp(world, address, port, serve) {
  return world.listen(createServer({ allowHalfOpen: true, noDelay: true }, serve), address, port);
}

/** Echoes on TCP and UDP at a new address, which it returns. */
export async function startEcho(world, range, port = ECHO) {
  const address = world.address(range);
  await startTcp(world, address, port, (socket) => socket.pipe(socket));
  await world.listenUdp(address, port, (bytes) => bytes);
  return address;
}

/** Agrees to an SSLRequest on port 5432, and then echoes within TLS. Returns its address. */
export async function startPostgres(world, name) {
  const address = world.address();
  const identity = world.authorities.company.issue([name]);
  await startTcp(world, address, 5432, (socket) => {
    socket.once('data', (first) => {
      if (first.equals(CANCEL_REQUEST)) {
        world.note('cancel', address);
        return socket.end();
      }
      if (!first.equals(SSL_REQUEST)) return socket.resetAndDestroy();
      socket.write('S');
      const secure = new TLSSocket(socket, { isServer: true, ...identity });
      secure.on('error', () => {}).pipe(secure);
    });
  });
  world.names.set(name, [address]);
  return address;
}

/**
 * A proxy on port 3128 of a closed address, which it returns. It notes each CONNECT as
 * `{ kind: 'tunnel', target, authorization }`, and refuses it without that `authorization`.
 */
export async function startProxy(world, authorization) {
  const address = world.address('closed');
  const server = http.createServer((_, response) => response.writeHead(405).end());
  server.on('connect', ({ url: target, headers }, client, head) => {
    const given = headers['proxy-authorization'];
    world.note('tunnel', address, { target, authorization: given });
    const refuse = (status) => client.end(`HTTP/1.1 ${status} No\r\nContent-Length: 0\r\n\r\n`);
    if (given !== authorization) return refuse(407);

    const [, name, port] = target.match(/^\[?(.*?)\]?:(\d+)$/);
    const [host] = isIP(name) ? [name] : (lookUp(world, name) ?? []);
    if (!host) return refuse(502);
    const upstream = connect({ host, port, localAddress: PROXY_SOURCE, allowHalfOpen: true });
    upstream.once('error', () => refuse(502));
    upstream.once('connect', () => {
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      upstream.removeAllListeners('error').on('error', () => client.destroy());
      upstream.write(head);
      client.pipe(upstream).pipe(client);
    });
    client.on('close', () => upstream.destroy());
  });
  await world.listen(server, address, 3128);
  return address;
}
