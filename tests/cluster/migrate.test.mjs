// `sandlot migrate`: what one machine has made works on every node of the cluster that it founds.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { withTripwire } from '../e2e/stores/tripwire.mjs';
import { DRIVES, EAST, OWN, SANDBOXES, SNAPSHOTS, WEST } from './harness.mjs';
import { assertError, assertRefused, describeCluster, succeeded, until } from './harness.mjs';

const KEYS = ['database', 'object-store', 'node-listen'];
const MOUNTS = { '/data': { drive: 'data', mode: 'read-write' } };
// More rows than one statement copies.
const SECRETS = Array.from({ length: 60 }, (_, index) => `key-${index}`);

describeCluster('sandlot migrate', { regions: [EAST, EAST], start: false }, (cluster) => {
  const made = {};
  let wanted;

  const at = (name) => join(cluster.a.state, name);
  const stores = () => fs.readdirSync(cluster.a.state).filter((name) => /^sandlot\.db/.test(name));
  const command = (changes) => [
    ...['migrate', '--json'],
    ...Object.entries({ ...wanted, ...changes }).map(([key, value]) => `--${key}=${value}`),
  ];
  const migrate = (changes, options) => cluster.a.cli(command(changes), options);

  it('refuses a home that has no store', async () => {
    const { a } = cluster;
    wanted = Object.fromEntries(KEYS.map((key) => [key, a.settings[key]]));
    a.configure(Object.fromEntries(KEYS.map((key) => [key, undefined])));
    assertRefused(await a.cli(['migrate']), 2, /needs --database, --object-store and --node-l/);
    assertRefused(await migrate(), 1, /has no store to migrate/);
  });

  it('refuses while the daemon or a sandbox runs', async () => {
    const { a } = cluster;
    await a.startDaemon();
    await a.api('POST', `${DRIVES}/data`, { maxSizeBytes: 2 ** 26 });
    await a.api('POST', `${DRIVES}/far`, { maxSizeBytes: 2 ** 26, region: WEST });
    made.tenant = await a.addProject('tenant');
    for (const owner of [a, made.tenant]) {
      for (const name of SECRETS) {
        await owner.call('PUT', `${OWN}/secrets/${name}`, { value: 'hush', domains: ['a.test'] });
      }
    }
    made.revoked = await a.issue({ name: 'revoked' });
    await a.admin.call('DELETE', `${OWN}/tokens/${made.revoked.grant.id}`);
    const config = { env: { SEALED: 'opened' }, tags: { made: 'before' }, secrets: ['key-1'] };
    const box = await a.create({ name: 'main', mounts: MOUNTS, ...config });
    await box.sh('echo first >~/note; echo shared >/data/note');
    made.snapshot = (await a.call('POST', `${box.path}/snapshot`, { live: true })).snapshot;
    await box.sh('echo second >~/note');

    assertRefused(await migrate(), 1, /a daemon already serves .*`sandlot shutdown`/);
    await a.killDaemon();
    assertRefused(await migrate(), 1, /sandboxes still run; `sandlot shutdown`/);
    await a.shutdown();
  });

  it('leaves the home as it was if the bucket or the database will not do', async () => {
    const { a, database } = cluster;
    const settings = fs.readFileSync(at('sandlot.conf'), 'utf8');
    assertRefused(await migrate({}, { env: { AWS_SECRET_ACCESS_KEY: 'wrong' } }), 1, /object store/);
    const denied = await migrate({ database: wanted.database.replace(database.password, 'hunter2') });
    assertRefused(denied, 1, /password authentication failed/);
    assert.doesNotMatch(denied.stderr, /hunter2/);
    const elsewhere = { env: { SANDLOT_OBJECT_STORE: 's3://other' } };
    assertRefused(await migrate({}, elsewhere), 2, /--object-store differs/);
    assertRefused(await migrate({ 'node-listen': '0.0.0.0:0' }), 1, /node-address must say/);

    // The refusal because of a sandbox has left the tables there.
    await database.sql("INSERT INTO networks (name) VALUES ('theirs')");
    assertRefused(await migrate(), 1, /the database is not empty: it has networks/);
    assert.equal(await database.sql('DELETE FROM networks; SELECT COUNT(*) FROM projects'), '0');
    await database.sql("INSERT INTO cluster (id) VALUES ('theirs')");
    assertRefused(await migrate(), 1, /has a cluster already/);
    await database.sql('DELETE FROM cluster');

    assert.deepEqual(stores(), ['sandlot.db']);
    assert.equal(fs.readFileSync(at('sandlot.conf'), 'utf8'), settings);
    await a.startDaemon();
    assert.deepEqual(await a.names(), ['main']);
    await a.shutdown();
  });

  it('can be repeated after a kill at any step', async () => {
    const { a, database } = cluster;
    const originals = ['sandlot.conf', ...stores()].map((name) => [name, fs.readFileSync(at(name))]);
    // So that each round ends before a daemon changes anything.
    const env = { SANDLOT_LISTEN: 'nonsense' };
    const seen = new Set();
    for (let allowed = 0, wasKilled = true; wasKilled; allowed++) {
      const held = ['sh', '-c', 'echo held; read go; exec "$@"', '-', a.binary, ...command()];
      const { child, done, says } = a.launch(held, { stdin: 'pipe', env });
      await says(/held/);
      wasKilled = false;
      const run = () => (child.stdin.end('\n'), done);
      await withTripwire(a, { pids: [child.pid], allowed }, run, () => {
        wasKilled = child.kill('SIGKILL');
      });
      const [store] = stores();
      const state = `${store}, ${await database.sql('SELECT COUNT(*) FROM cluster')} committed`;
      if (store === 'sandlot.db.migrating' && !seen.has(state)) {
        assertRefused(await a.cli(['ls']), 1, /run `sandlot migrate` again/);
      }
      seen.add(state);

      assert.match((await migrate({}, { env })).stderr, /nonsense/, state);
      assert.deepEqual(stores(), ['sandlot.db.migrated'], state);
      assert.equal(await database.sql('SELECT COUNT(*) FROM secrets'), `${2 * SECRETS.length}`);
      assert.equal(await database.sql('SELECT DISTINCT node_id FROM layers'), a.id);
      assert.equal(fs.readFileSync(at('sandlot.conf'), 'utf8').match(/^database =/gm).length, 1);

      for (const name of [...stores(), 'node-id', 'cluster-id']) fs.rmSync(at(name));
      for (const [name, bytes] of originals) fs.writeFileSync(at(name), bytes);
      const tables = "SELECT string_agg(relname, ',') FROM pg_stat_user_tables";
      const filled = await database.sql(`${tables} WHERE relname <> 'migrations'`);
      await database.sql(filled.replace(/(\w+),?/g, 'DELETE FROM $1;'));
    }
    assert.deepEqual(
      [...seen],
      [
        'sandlot.db, 0 committed',
        'sandlot.db.migrating, 0 committed',
        'sandlot.db.migrating, 1 committed',
        'sandlot.db.migrated, 1 committed',
      ],
    );
  });

  it('waits for the uploads, and names the regions that have no node', async () => {
    const { a, s3Link } = cluster;
    const failed = s3Link.failAfter(2 ** 20);
    const first = a.spawn(command());
    await Promise.race([failed, first.done.then(({ stderr }) => assert.fail(stderr))]);
    await until('the daemon serves', async () => (await a.cli(['ls'])).status === 0);
    first.child.kill('SIGKILL');
    assert.equal((await first.done).stdout, '');
    s3Link.restore();

    const result = await migrate();
    const { node, regionsWithoutNode } = JSON.parse(succeeded(result));
    assert.deepEqual([node.id, node.status, node.unsafeFiles], [a.id, 'ready', 0]);
    assert.deepEqual(regionsWithoutNode, [WEST]);
    assert.match(result.stderr, /warning: .* region sfo1 /);
    assert.equal(fs.statSync(at('sandlot.conf')).mode & 0o777, 0o600);
    assert.deepEqual(stores(), ['sandlot.db.migrated']);
    a.configure(wanted);
  });

  it('has all of it on a second node, once the first is gone', async () => {
    const { a, b, database } = cluster;
    await b.startDaemon();
    await a.shutdown();
    const again = await migrate({ database: await database.createDatabase() });
    assertRefused(again, 1, /a node of a cluster in another database/);

    // With the first machine's own token.
    const owner = b.as(a.token);
    const { sandboxes } = await owner.call('GET', `${SANDBOXES}?tags=made:before`);
    assert.deepEqual(sandboxes.map(({ name }) => name), ['main']);
    const box = await owner.get('main');
    await box.resume();
    assert.equal(box.session.node, b.id);
    assert.equal(await box.sh('cat ~/note /data/note; echo $SEALED'), 'second\nshared\nopened');

    const snapshotId = made.snapshot.id;
    assert.ok((await owner.call('GET', `${SNAPSHOTS}/${snapshotId}`)).snapshot.safe);
    const restored = await owner.create({ source: { type: 'snapshot', snapshotId } });
    assert.equal(await restored.sh('cat ~/note'), 'first');

    const { secrets } = await b.as(made.tenant.token).call('GET', `${OWN}/secrets`);
    assert.deepEqual(secrets.map(({ name }) => name), SECRETS.toSorted());
    assertError(await b.as(made.revoked.token).api('GET', SANDBOXES), 401, 'forbidden', /revoked/);
    const { events } = await b.admin.call('GET', `${OWN}/audit?limit=1000`);
    const created = events.filter(({ action }) => action === 'sandbox.create');
    assert.deepEqual(created.map(({ node }) => node), [a.id, b.id]);
  });
});
