// The API's formats other than JSON: tar, the CBOR stream and terminals.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import WebSocket from 'ws';
import { PATIENCE_MS, readReply, until } from './harness.mjs';

const BLOCK = 512;

export const TAR_END = Buffer.alloc(2 * BLOCK);
export const CBOR_TYPE = 'application/vnd.vercel.sandbox.command-stream+cbor-seq';

export function tarHeader({ name, size = 0, mode = 0o644, type = '0', target = '' }) {
  const header = Buffer.alloc(BLOCK);
  const octal = (value, at, digits) => header.write(value.toString(8).padStart(digits, '0'), at);
  header.write(name, 0, 100);
  octal(mode, 100, 7);
  octal(size, 124, 11);
  header.write(`        ${type}${target}`, 148);
  header.write('ustar\x0000', 257);
  const sum = header.reduce((total, byte) => total + byte);
  header.write(`${sum.toString(8).padStart(6, '0')}\0`, 148);
  return header;
}

function tarEntry({ data = '', ...entry }) {
  const content = Buffer.from(data);
  const padding = Buffer.alloc(-content.length & (BLOCK - 1));
  return [tarHeader({ size: content.length, ...entry }), content, padding];
}

/** A record begins with its own length, digits included. */
function paxRecord(key, value) {
  const rest = ` ${key}=${value}\n`;
  const bytes = Buffer.byteLength(rest);
  return `${bytes + `${bytes + `${bytes}`.length}`.length}${rest}`;
}

/** Like the official clients, it puts long and non-ASCII names in PAX headers. */
export function tar(...entries) {
  const blocks = entries.flatMap((entry) =>
    /^[ -~]{1,100}$/.test(entry.name)
      ? tarEntry(entry)
      : [
          ...tarEntry({ name: 'PaxHeader', type: 'x', data: paxRecord('path', entry.name) }),
          ...tarEntry({ ...entry, name: 'PaxHeader' }),
        ],
  );
  return Buffer.concat([...blocks, TAR_END]);
}

/** Decodes a CBOR sequence, of the types that the API uses. */
export function decodeCbor(bytes) {
  let at = 0;
  const take = (count) => bytes.subarray(at, (at += count));
  const item = () => {
    const [major, minor] = [bytes[at] >> 5, bytes[at++] & 31];
    const n = minor < 24 ? minor : take(2 ** (minor - 24)).reduce((sum, byte) => sum * 256 + byte);
    const many = (read) => Array.from({ length: n }, read);
    const decoders = {
      0: () => n,
      2: () => take(n),
      3: () => `${take(n)}`,
      4: () => many(item),
      5: () => Object.fromEntries(many(() => [item(), item()])),
      7: () => ({ 20: false, 21: true, 22: null })[n],
    };
    return decoders[major]();
  };
  const items = [];
  while (at < bytes.length) items.push(item());
  assert.equal(at, bytes.length, 'the last item is cut off');
  return items;
}

export const ticketFor = (box) => box.home.call('POST', `${box.path}/interactive`, {});

/** Returns `{ socket }`, or the reply that refused it. */
export function connectTerminal({ url, token }, ca) {
  const socket = new WebSocket(`${url}?token=${token}`, { ca, handshakeTimeout: PATIENCE_MS });
  return new Promise((resolve, reject) => {
    socket.on('open', () => resolve({ socket })).on('error', reject);
    socket.on('unexpected-response', (request, response) =>
      resolve(readReply(response).finally(() => request.destroy())),
    );
  });
}

/** Opens a terminal, and starts `argv` if given. `done` has no `status` unless an exit code came. */
export async function openTerminal(box, argv, options) {
  const { socket, text } = await connectTerminal(await ticketFor(box), box.home.ca);
  assert.ok(socket, text);
  const chunks = [];
  const controls = [];
  const output = () => `${Buffer.concat(chunks)}`;
  const control = (message) => socket.send(JSON.stringify(message));
  socket.on('message', (data, isBinary) =>
    isBinary ? chunks.push(data) : controls.push(JSON.parse(data)),
  );
  if (argv) control({ type: 'start', command: argv[0], args: argv.slice(1), ...options });
  const closed = once(socket, 'close', { signal: AbortSignal.timeout(PATIENCE_MS) });
  return {
    socket,
    control,
    type: (keys) => socket.send(Buffer.from(keys)),
    says: (pattern) => until(`the terminal shows ${pattern}`, () => output().match(pattern)),
    done: closed.then(([closeCode]) => {
      const status = controls.find(({ type }) => type === 'exit')?.code;
      return { status, closeCode, output: output() };
    }),
  };
}
