// Certificates follow their files while the daemon runs.
import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { connect } from 'node:tls';
import { describeHome, fixture, succeeded, until } from './harness.mjs';
import { watch } from './visitor.mjs';
import { Authority } from './world/authority.mjs';

// This file has a network namespace to itself, so these are free.
const [API, PORTS] = [7263, 8443];
const NAMES = { '': ['127.0.0.1'], 'ports-': ['*.ports.test'] };
const VISITOR = { servername: 'any.ports.test' };

describeHome('certificates', { 'ports-domain': 'ports.test' }, (home) => {
  let authority;
  let issued = 0;
  const pathOf = (prefix, part) => join(home.dir, `${prefix}live`, `${part}.pem`);
  const serialOf = ({ cert }) => new X509Certificate(cert).serialNumber;
  const logged = (text) =>
    fs.readFileSync(join(home.state, 'daemon.log'), 'utf8').split(text).length - 1;

  /** As certbot does: new files beside the old, and a new link over each old link. */
  function renew(prefix, pair = authority.issue(NAMES[prefix])) {
    for (const [part, content] of Object.entries(pair)) {
      const [link, target] = [pathOf(prefix, part), join(home.dir, `${part}${++issued}.pem`)];
      fs.writeFileSync(target, content);
      fs.symlinkSync(target, `${link}.new`);
      fs.renameSync(`${link}.new`, link);
    }
    return pair;
  }

  async function open(options) {
    const socket = connect({ host: '127.0.0.1', port: API, ca: authority.pem, ...options });
    await once(socket, 'secureConnect');
    return socket;
  }

  async function shown(options) {
    const socket = await open(options);
    const { serialNumber } = socket.getPeerCertificate();
    socket.destroy();
    return serialNumber;
  }

  const untilShown = (pair, options) =>
    until('the new certificate is shown', async () => (await shown(options)) === serialOf(pair));

  before(async () => {
    authority = new Authority(home.dir, 'certificates');
    home.ca = authority.pem;
    home.env.SANDLOT_LISTEN = `127.0.0.1:${API}`;
    const settings = {};
    for (const prefix of Object.keys(NAMES)) {
      fs.mkdirSync(join(home.dir, `${prefix}live`));
      renew(prefix);
      for (const part of ['cert', 'key']) settings[`${prefix}tls-${part}`] = pathOf(prefix, part);
    }
    // From where the daemon is started.
    settings['tls-key'] = 'live/key.pem';
    await home.restart(settings);
  });

  it("follow links that move, the API's and the one that SNI chooses", async () => {
    const old = await open();
    const reply = watch(old);
    const ask = () => old.write('GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n');
    ask();
    await reply.says(/200 OK/);

    const forPorts = await shown(VISITOR);
    const api = renew('');
    await untilShown(api);
    assert.equal(await shown(VISITOR), forPorts);
    await untilShown(renew('ports-'), VISITOR);
    assert.equal(await shown(), serialOf(api));

    ask();
    await reply.says(/200 OK[^]*200 OK/);
    old.destroy();
  });

  it('keep the old pair while the files are bad, and say so once for each change', async () => {
    const [earlier, next] = [await shown(), authority.issue(NAMES[''])];
    const write = (part, content) => fs.writeFileSync(pathOf('', part), content);
    fs.writeFileSync(join(home.dir, 'next.key'), next.key);
    const expired = await home.shell('openssl x509 -key next.key -days -1', { input: next.cert });
    const changes = [
      [/key values mismatch/, () => write('cert', next.cert)],
      [/cert\.pem/, () => write('cert', next.cert.subarray(0, 300))],
      [/No such file/, () => fs.unlinkSync(pathOf('', 'cert'))],
      [/No such file/, () => write('key', next.key)],
      [/has expired/, () => write('cert', succeeded(expired))],
    ];
    const complaints = () =>
      fs.readFileSync(join(home.state, 'daemon.log'), 'utf8').match(/keeps its old.*/g) ?? [];
    for (const [index, [reason, change]] of changes.entries()) {
      change();
      await until('the log says why', () => complaints().length > index);
      assert.match(complaints()[index], reason);
      assert.equal(await shown(), earlier);
    }
    // This takes the watcher two more rounds.
    await untilShown(renew('ports-'), VISITOR);
    assert.equal(complaints().length, changes.length);
    write('cert', next.cert);
    await untilShown(next);
  });

  it('are read again on SIGHUP, under a flood of handshakes', async () => {
    const daemon = home.daemon();
    const issue = (prefix) => [prefix, authority.issue(NAMES[prefix])];
    const pairs = [0, 1].map(() => Object.keys(NAMES).map(issue));
    let isOver = false;
    const flood = async (options) => {
      while (!isOver) await shown(options);
    };
    const reload = async () => {
      for (let round = 0; round < 20; round++) {
        const earlier = logged('is reloaded');
        // The last rounds change no file.
        if (round < 18) for (const [prefix, pair] of pairs[round % 2]) renew(prefix, pair);
        process.kill(daemon, 'SIGHUP');
        await until('both are reloaded', () => logged('is reloaded') >= earlier + 2);
      }
    };
    const floods = [{}, {}, VISITOR, VISITOR].map(flood);
    await Promise.all([reload().finally(() => (isOver = true)), ...floods]);
    assert.deepEqual(
      [await shown(), await shown(VISITOR)],
      pairs[1].map(([, pair]) => serialOf(pair)),
    );
    assert.equal(home.daemon(), daemon);
  });

  it("follow their files on the ports' own listener", async () => {
    await home.restart({ 'ports-listen': `127.0.0.1:${PORTS}` });
    await untilShown(renew('ports-'), { ...VISITOR, port: PORTS });
  });

  it('leave SIGHUP to end a daemon on a terminal, unless that is under nohup', async () => {
    await home.shutdown();
    async function serve(argv, ...steps) {
      const script = JSON.stringify([['expect', 'is listening'], ['signal', 1], ...steps]);
      const { done } = home.launch(['python3', fixture('on_terminal.py'), script, ...argv]);
      return JSON.parse(succeeded(await done));
    }
    const plain = await serve([home.binary, 'serve'], ['expect', 'exiting']);
    assert.doesNotMatch(plain.screen, /is reloaded/);
    const ignoring = ['env', '--ignore-signal=HUP', home.binary, 'serve'];
    await serve(ignoring, ['expect', 'is reloaded'], ['signal', 15], ['expect', 'exiting']);
    await home.startDaemon();
  });
});
