// A DNS server for `world.names`, on UDP and TCP, and as much of the format as a client needs.
import { createServer, isIPv4 } from 'node:net';

export const TYPES = {
  ...{ A: 1, NS: 2, CNAME: 5, SOA: 6, NULL: 10, PTR: 12, MX: 15, TXT: 16 },
  ...{ AAAA: 28, SRV: 33, HTTPS: 65, ANY: 255, PRIVATE: 65280 },
};
export const NXDOMAIN = 3;
export const TXT = 'from the stand-in';

export const u16 = (...values) => Buffer.from(values.flatMap((value) => [value >> 8, value & 255]));
/** With its length before it, in one byte or in two. */
export const sized8 = (bytes) => Buffer.concat([Buffer.of(bytes.length), bytes]);
export const sized16 = (bytes) => Buffer.concat([u16(bytes.length), bytes]);

export function addressBytes(address) {
  if (isIPv4(address)) return Buffer.from(address.split('.').map(Number));
  // A URL has the form without dots.
  const halves = new URL(`http://[${address}]`).hostname.slice(1, -1).split('::');
  const [left, right = []] = halves.map((half) => half.split(':').filter(Boolean));
  const groups = [...left, ...Array(8 - left.length - right.length).fill('0'), ...right];
  return u16(...groups.map((group) => parseInt(group, 16)));
}

/** `name` is text, or a list of labels, which may then hold any byte. */
export function question(name, type) {
  const labels = [...(Array.isArray(name) ? name : name.split('.')), ''];
  const encoded = labels.map((label) => sized8(Buffer.from(label, 'latin1')));
  return Buffer.concat([...encoded, u16(TYPES[type], 1)]);
}

export function query(name, type) {
  return Buffer.concat([u16(7, 0x100, 1, 0, 0, 0), question(name, type)]);
}

function readName(message, at) {
  const labels = [];
  for (; message[at] && message[at] < 0xc0; at += message[at] + 1) {
    labels.push(message.toString('latin1', at + 1, at + 1 + message[at]));
  }
  return { name: labels.join('.').toLowerCase(), end: at + (message[at] ? 2 : 1) };
}

/** Returns a reply's `{ code, answers }`. An IPv4 address is text, and any other answer bytes. */
export function readAnswer(message) {
  const answers = [];
  let at = message.readUInt16BE(4) ? readName(message, 12).end + 4 : 12;
  while (answers.length < message.readUInt16BE(6)) {
    const { end } = readName(message, at);
    at = end + 10 + message.readUInt16BE(end + 8);
    const data = message.subarray(end + 10, at);
    answers.push(message.readUInt16BE(end) === TYPES.A ? data.join('.') : data);
  }
  return { code: message[3] & 15, answers };
}

export function lookUp(world, name) {
  const parents = [...name.matchAll(/\./g)].map(({ index }) => `*${name.slice(index)}`);
  return [name, ...parents].map((each) => world.names.get(each)).find(Boolean);
}

function recordsOf(addresses, type) {
  if (type === TYPES.TXT) return [sized8(Buffer.from(TXT))];
  const length = { [TYPES.A]: 4, [TYPES.AAAA]: 16 }[type];
  return addresses.map(addressBytes).filter((bytes) => bytes.length === length);
}

/** Notes each query as `{ kind: 'query', name, type, transport, bytes }`. */
export async function startResolver(world, address) {
  function answer(bytes, transport) {
    const { name, end } = readName(bytes, 12);
    const type = bytes.readUInt16BE(end);
    world.note('query', address, { name, type, transport, bytes });
    const addresses = lookUp(world, name);
    // With no time to live, since tests change what a name means.
    const encode = (data) => Buffer.concat([u16(0xc00c, type, 1, 0, 0), sized16(data)]);
    const records = addresses ? recordsOf(addresses, type).map(encode) : [];
    const reply = (flags, answers) => {
      const head = u16(bytes.readUInt16BE(0), flags, 1, answers.length, 0, 0);
      return Buffer.concat([head, bytes.subarray(12, end + 4), ...answers]);
    };
    const whole = reply(addresses ? 0x8180 : 0x8180 | NXDOMAIN, records);
    return transport === 'udp' && whole.length > 512 ? reply(0x8380, []) : whole;
  }

  const server = createServer((socket) => {
    let pending = Buffer.alloc(0);
    socket.on('data', (chunk) => {
      pending = Buffer.concat([pending, chunk]);
      while (pending.length >= 2 && pending.length >= 2 + pending.readUInt16BE(0)) {
        const end = 2 + pending.readUInt16BE(0);
        socket.write(sized16(answer(pending.subarray(2, end), 'tcp')));
        pending = pending.subarray(end);
      }
    });
  });
  await world.listenUdp(address, 53, (bytes) => answer(bytes, 'udp'));
  await world.listen(server, address, 53);
}
