// HTTP/2 from a guest, through its probe.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:http2';
import { buffer } from 'node:stream/consumers';

/** Returns a session, which ends with the test. */
export async function connectH2(t, probe, name) {
  const secure = await probe.tls(name, { ALPNProtocols: ['h2'] });
  assert.equal(secure.alpnProtocol, 'h2');
  const session = connect(`https://${name}`, { createConnection: () => secure });
  t.after(() => session.destroy());
  return session.on('error', () => {});
}

/** One request, and its `{ status, headers, text }`. */
export async function requestH2(session, request, body) {
  const stream = session.request(request, { endStream: body === undefined });
  if (body !== undefined) stream.end(body);
  const lost = once(stream, 'close').then(() => Promise.reject(new Error('the stream was closed')));
  const [headers] = await Promise.race([once(stream, 'response'), lost]);
  return { status: headers[':status'], headers, text: `${await buffer(stream)}` };
}
