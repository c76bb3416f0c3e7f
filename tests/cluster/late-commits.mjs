// A relay in front of PostgreSQL that can put a commit in doubt: its client is cut off at once, and
// the server gets it later.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/** Less than the 5 s for which the server lets a node's transaction be idle. */
const DELAY_MS = 3000;

/** Returns a function that takes a client's bytes, and returns the statements that they run. */
function statementReader() {
  const prepared = new Map();
  let rest = Buffer.alloc(0);
  // The first message has no type.
  let typeBytes = 0;
  return (chunk) => {
    const statements = [];
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= typeBytes + 4) {
      const end = typeBytes + rest.readUInt32BE(typeBytes);
      if (rest.length < end) break;
      const type = rest.toString('latin1', 0, typeBytes);
      const [first, second] = rest.toString('latin1', typeBytes + 4, end).split('\0');
      if (type === 'P') prepared.set(first, second);
      if (type === 'B') statements.push(prepared.get(second));
      [rest, typeBytes] = [rest.subarray(end), 1];
    }
    return statements;
  };
}

export class LateCommits {
  #server = createServer({ noDelay: true }, (client) => this.#take(client));
  #sockets = new Set();
  #target;
  #trap;

  /** Returns the URL that leads to the same database through this relay. */
  async open(host, databaseUrl) {
    const url = new URL(databaseUrl);
    this.#target = { host: url.hostname, port: Number(url.port), noDelay: true };
    await once(this.#server.listen(0, host), 'listening');
    url.host = `${host}:${this.#server.address().port}`;
    url.search = 'sslmode=disable&gssencmode=disable';
    return url.href;
  }

  /** Delays the next commit that follows such a statement. Resolves once the server has done it. */
  delayAfter(pattern) {
    return new Promise((resolve, reject) => (this.#trap = { pattern, resolve, reject }));
  }

  #take(client) {
    const server = connect(this.#target);
    const read = statementReader();
    let sprung;
    for (const socket of [client, server]) {
      this.#sockets.add(socket);
      socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket));
    }
    const hangUp = () => server.destroy();
    client.on('close', hangUp);
    server.on('close', () => client.end()).pipe(client);
    client.on('data', (chunk) => {
      const statements = read(chunk);
      if (statements.some((sql) => this.#trap?.pattern.test(sql))) {
        [sprung, this.#trap] = [this.#trap, undefined];
      }
      if (!sprung || !statements.includes('COMMIT')) return void server.write(chunk);
      server.unpipe(client);
      client.off('close', hangUp).destroy();
      this.#deliver(server, chunk).then(sprung.resolve, sprung.reject).finally(hangUp);
    });
  }

  async #deliver(server, commit) {
    let answer = '';
    server.on('data', (chunk) => (answer += chunk)).resume();
    const closed = once(server, 'close');
    await sleep(DELAY_MS);
    server.end(commit);
    await closed;
    if (!answer.includes('COMMIT\0')) throw new Error(`the server did not commit: ${answer}`);
  }

  close() {
    for (const socket of this.#sockets) socket.destroy();
    this.#server.close();
  }
}
