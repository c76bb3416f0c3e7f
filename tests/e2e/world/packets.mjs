// Bytes that no ordinary client would send.
import { addressBytes, sized16, sized8, u16 } from './resolver.mjs';

const join = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part, 'latin1')));

export const extension = (type, data) => join(u16(type), sized16(data));

/** A server_name extension. Each character of a name is one byte. */
export function serverName(...names) {
  return extension(0, sized16(join(...names.map((name) => join([0], sized16(join(name)))))));
}

/** A ClientHello, in records of at most `size` bytes. */
export function clientHello(extensions, size = 2 ** 14) {
  const fixed = [u16(0x303), Buffer.alloc(32, 7), sized8(join()), sized16(u16(0x1301)), [1, 0]];
  const message = join([1, 0], sized16(join(...fixed, sized16(join(...extensions)))));
  const records = [];
  for (let at = 0; at < message.length; at += size) {
    records.push(join([22, 3, 1], sized16(message.subarray(at, at + size))));
  }
  return join(...records);
}

export const helloFor = (name) => clientHello([serverName(name)]);

function checksum(bytes) {
  let sum = 0;
  for (let at = 0; at < bytes.length; at += 2) sum += bytes.readUInt16BE(at);
  return ~(sum % 0xffff) & 0xffff;
}

export const ECHO_REQUEST = u16(0x800, checksum(u16(0x800, 1, 1)), 1, 1);

const macBytes = (mac) => Buffer.from(mac.replaceAll(':', ''), 'hex');

/** An Ethernet frame with a UDP datagram. `route` lists the hops of a loose source route. */
export function udpFrame({ fromMac, toMac, from, to, port, text, vlan, route }) {
  const datagram = join(u16(40000, port, 8 + text.length, 0), text);
  const hops = route?.map(addressBytes);
  const options = hops ? join([1, 131, 3 + 4 * hops.length, 4], ...hops) : join();
  const length = 20 + options.length;
  const header = join(
    u16(0x4000 | (length << 6), length + datagram.length, 0, 0, 0x4011, 0),
    ...[from, to].map(addressBytes),
    options,
  );
  header.writeUInt16BE(checksum(header), 10);
  const tag = vlan === undefined ? [] : u16(0x8100, vlan);
  return join(macBytes(toMac), macBytes(fromMac), tag, u16(0x800), header, datagram);
}

/** A gRPC message. */
export const grpcFrame = (text) => join([0, 0, 0], sized16(join(text)));
