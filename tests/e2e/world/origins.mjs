// Web servers. Each request is noted as
// `{ kind: 'request', name, method, url, version, headers, rawHeaders, from }`; `name` is its SNI.
import { createHash } from 'node:crypto';
import * as http from 'node:http';
import * as http2 from 'node:http2';
import * as https from 'node:https';
import { WebSocketServer } from 'ws';

/** Answers /redirect?to=URL, /echo, /events, /grpc and /digest, and greets at any other path. */
export function site(request, response) {
  const { pathname, searchParams } = new URL(`https://site.test/${request.url.slice(1)}`);
  if (pathname === '/redirect') {
    response.writeHead(302, { location: searchParams.get('to') }).end();
  } else if (pathname === '/echo') {
    request.pipe(response.writeHead(200));
  } else if (pathname === '/events') {
    // It never ends, so the event arrives only if it is passed on at once.
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: first\n\n');
  } else if (pathname === '/grpc') {
    response.addTrailers({ 'grpc-status': '0', 'grpc-message': 'done' });
    request.pipe(response.writeHead(200, { 'content-type': 'application/grpc' }));
  } else if (pathname === '/digest') {
    const hash = createHash('sha256');
    request.on('data', (chunk) => hash.update(chunk));
    request.on('end', () => response.end(hash.digest('hex')));
  } else {
    const greeting = `hello from ${request.socket.localAddress}`;
    request.resume().on('end', () => response.end(greeting));
  }
}

/**
 * Starts a server, and enters its names in the DNS. It echoes on a WebSocket at any path.
 *
 *   range, address, port   where; by default port 443 of a new open address
 *   authority              which of the world's signs its certificate; null for HTTP on port 80
 *   certified              the names in the certificate, if not its own
 *   h2                     false for HTTP/1.1 alone
 *
 * Returns `{ address, requests }`.
 */
export async function startOrigin(world, names, handler = site, options = {}) {
  names = [names].flat();
  const { authority = 'company', certified = names, h2 = true } = options;
  const { address = world.address(options.range), port = authority ? 443 : 80 } = options;
  const origin = { address, requests: [] };

  function note({ method, url, httpVersion: version, headers, rawHeaders, socket }) {
    const peer = { name: socket.servername, from: socket.remoteAddress };
    const details = { method, url, version, headers, rawHeaders, ...peer };
    origin.requests.push(world.note('request', address, details));
  }

  const identity = authority && world.authorities[authority].issue(certified);
  let server;
  if (!identity) server = http.createServer();
  else if (h2) server = http2.createSecureServer({ ...identity, allowHTTP1: true });
  else server = https.createServer(identity);
  server.keepAliveTimeout = 0;
  server.on('request', note).on('request', handler);

  const sockets = new WebSocketServer({ noServer: true });
  server.on('upgrade', note).on('upgrade', (...upgrade) => {
    sockets.handleUpgrade(...upgrade, (peer) => {
      peer.on('message', (data, binary) => peer.send(data, { binary })).on('error', () => {});
    });
  });

  await world.listen(server, address, port);
  for (const name of names) world.names.set(name, [address]);
  return origin;
}
