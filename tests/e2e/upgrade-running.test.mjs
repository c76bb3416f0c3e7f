// The program is replaced, and the daemon restarted, under running sandboxes.
import { RELEASES } from './releases.mjs';

import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { after, before, describe, it } from 'node:test';
import { Home, OWN, SANDBOXES, accepted, isAlive, until } from './harness.mjs';
import { openTerminal, tar } from './wire.mjs';

const WAITING = 'echo before; until [ -e go ]; do sleep 0.1; done; echo after; exit 4';

for (const { name, binary, cache, skip } of [{ name: 'this release' }, ...RELEASES]) {
  describe(`an upgrade from ${name}`, { skip }, () => {
    const home = new Home();
    let box, other, command, processes;

    // As a package manager does: the old file is gone, and its processes run on.
    function install(program) {
      fs.copyFileSync(program, `${home.binary}.new`);
      fs.renameSync(`${home.binary}.new`, home.binary);
    }

    before(async () => {
      await home.open();
      const current = { binary: fs.realpathSync(home.binary), cache: home.env.SANDLOT_CACHE };
      if (binary) {
        fs.rmSync(home.state, { recursive: true });
        fs.mkdirSync(home.state, { mode: 0o700 });
        home.configure({});
      }
      install(binary ?? current.binary);
      home.env.SANDLOT_CACHE = cache ?? current.cache;
      await home.startDaemon();
      [box, other] = [await home.create({ env: { KEPT: 'yes' } }), await home.create()];
      command = await box.start(['sh', '-c', WAITING]);
      await other.sh('echo unsynced >note');
      processes = box.processes();

      install(current.binary);
      home.env.SANDLOT_CACHE = current.cache;
      const daemon = home.daemon();
      process.kill(daemon, 'SIGTERM');
      await until('the daemon has ended', () => !isAlive(daemon));
      await home.startDaemon();
    });
    after(() => home.close());

    it('keeps the old keeper, and its running command', async () => {
      assert.deepEqual(box.processes(), processes);
      assert.match(fs.readlinkSync(`/proc/${processes.keeper}/exe`), /\(deleted\)$/);
      assert.equal(await box.sh('touch go; echo $KEPT'), 'yes');
      assert.equal(await command.wait(), 4);
      assert.equal((await command.logs()).stdout, 'before\nafter\n');
    });

    it('moves files, and opens a terminal', async () => {
      accepted(await box.write(tar({ name: 'written', data: 'content' })));
      assert.equal((await box.read('written')).text, 'content');
      const terminal = await openTerminal(box, ['cat', 'written']);
      assert.deepEqual(await terminal.done, { status: 0, closeCode: 1000, output: 'content' });
    });

    it('extends its time, and reports its use', async () => {
      const { session } = await home.call('POST', `${box.path}/extend-timeout`, { duration: 1000 });
      assert.equal(session.timeout, box.session.timeout + 1000);
      const { samples } = await home.call('GET', `${OWN}/sandboxes/${box.name}/stats`);
      assert.ok(samples.at(-1).cpuMs > 0);
    });

    it('does what is new, or says why it cannot', async () => {
      const calls = { 'fs/list': {}, snapshot: { live: true } };
      for (const [path, body] of Object.entries(calls)) {
        const reply = await home.api('POST', `${box.path}/${path}`, body);
        if (binary) assert.match(reply.body.error.message, /session began under/);
        else accepted(reply);
      }
      assert.equal(await box.sh('echo still here'), 'still here');
    });

    it('saves the sandbox, which resumes and forks with the new program', async () => {
      await other.stop();
      await other.resume();
      assert.doesNotMatch(fs.readlinkSync(`/proc/${other.processes().keeper}/exe`), /deleted/);
      assert.equal(await other.sh('cat note'), 'unsynced');
      await home.call('POST', `${SANDBOXES}/${other.name}/fork`, { name: 'copy', live: true });
      assert.equal(await (await home.get('copy')).sh('cat note'), 'unsynced');
    });

    it('leaves nothing behind', () => home.close());
  });
}
