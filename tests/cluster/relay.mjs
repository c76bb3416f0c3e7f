// A TCP relay in front of a server on loopback, which can fail at a chosen byte.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

export class Relay {
  /** Bytes that clients have sent, and have been sent. */
  sent = 0;
  received = 0;
  /** Connections that came while it was failing. */
  refusals = 0;
  #server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => this.#take(client));
  #sockets = new Set();
  #isFailing = false;
  #trap;
  #target;

  async open(host, targetPort) {
    this.#target = { host: '127.0.0.1', port: targetPort, allowHalfOpen: true, noDelay: true };
    await once(this.#server.listen(0, host), 'listening');
    this.endpoint = `http://${host}:${this.#server.address().port}`;
  }

  #take(client) {
    if (this.#isFailing) {
      this.refusals++;
      return client.on('error', () => {}).resetAndDestroy();
    }
    const server = connect(this.#target);
    client.on('data', ({ length }) => {
      this.sent += length;
      if (this.sent >= this.#trap?.at) this.fail();
    });
    server.on('data', ({ length }) => (this.received += length));
    for (const [from, to] of [
      [client, server],
      [server, client],
    ]) {
      this.#sockets.add(from);
      from.on('error', () => to.destroy()).on('close', () => this.#sockets.delete(from));
      from.pipe(to);
    }
  }

  /** Resets every connection, and each new one until `restore`. */
  fail() {
    this.#isFailing = true;
    for (const socket of this.#sockets) {
      if (socket.readyState === 'open') socket.resetAndDestroy();
      else socket.destroy();
    }
    this.#trap?.resolve();
    this.#trap = undefined;
  }

  /** Fails once clients have sent that many more bytes. The promise resolves then. */
  failAfter(bytes) {
    return new Promise((resolve) => (this.#trap = { at: this.sent + bytes, resolve }));
  }

  restore() {
    this.#isFailing = false;
    this.#trap = undefined;
  }

  close() {
    this.fail();
    this.#server.close();
  }
}
