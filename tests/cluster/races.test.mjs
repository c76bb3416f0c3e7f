// Rare orders of events, which the tests force through the database.
import assert from 'node:assert/strict';
import { after, before, it } from 'node:test';
import {
  DRIVES,
  EAST,
  HUB,
  NODES,
  SANDBOXES,
  accepted,
  assertError,
  describeCluster,
  until,
} from './harness.mjs';
import { LateCommits } from './late-commits.mjs';

const PLAN = { regions: [EAST, EAST], resets: true, start: false };

describeCluster('an unlucky moment', PLAN, (cluster) => {
  const link = new LateCommits();
  const sql = (statements) => cluster.database.sql(statements);
  const mounts = { '/data': { drive: 'data' } };

  before(async () => {
    const database = await link.open(HUB, cluster.settings.database);
    for (const node of cluster.nodes) node.configure({ database });
    await cluster.reset();
  });
  after(() => link.close());

  /** The sandbox "box", which has written `note` to its disk and to a drive. */
  async function startWriter() {
    await cluster.a.sdk.Drive.getOrCreate({ name: 'data' });
    const box = await cluster.a.create({ name: 'box', mounts });
    await box.sh('echo unsafe | tee note >/data/note; sync');
    return box;
  }

  async function loseNodeOf(box) {
    const owner = await cluster.ownerOf(box);
    const other = cluster.besides(owner);
    await owner.kill();
    return { owner, other, lost: await other.untilSees(owner, 'lost') };
  }

  const loseWriter = async () => loseNodeOf(await startWriter());

  async function resume(node) {
    const box = await node.get('box');
    await box.resume();
    return box;
  }

  /** Runs `work` while the database refuses that, as it would in an outage. */
  async function refusing(event, work) {
    await sql(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN RAISE cannot_connect_now; END $$;
      CREATE TRIGGER refuse BEFORE ${event} EXECUTE FUNCTION refuse()`);
    try {
      return await work();
    } finally {
      await sql('DROP FUNCTION refuse CASCADE');
    }
  }

  it('keeps a lost node that has open disks, whose drive needs no turn to come back', async () => {
    const { owner, other, lost } = await loseWriter();
    assert.ok(lost.unsafeFiles >= 2, JSON.stringify(lost));
    assertError(await other.admin.api('DELETE', `${NODES}/${owner.name}`), 409, 'conflict');

    // As a resume has it, while it waits for the drive.
    await sql(`INSERT INTO holds SELECT project_id || '/box', '${other.id}', 'test'
      FROM sandboxes WHERE name = 'box'`);
    try {
      await owner.startDaemon();
      const next = await other.create({ mounts });
      assert.equal(await next.sh('cat /data/note'), 'unsafe');
      await next.stop();
    } finally {
      await sql("DELETE FROM holds WHERE ticket = 'test'");
    }
    assert.equal(await (await resume(other)).sh('cat note'), 'unsafe');
  });

  it("takes back a lost node's drive whose sandbox has been deleted", async () => {
    const { owner, other } = await loseWriter();
    await other.remove('box');
    await owner.startDaemon();
    assert.equal(await (await other.create({ mounts })).sh('cat /data/note'), 'unsafe');
  });

  it("takes back a lost node's disks whose live seals were never stored", async () => {
    const box = await startWriter();
    const { owner, other } = await refusing('INSERT ON layers', async () => {
      const seals = [
        await cluster.a.api('POST', `${box.path}/snapshot`, { live: true }),
        await cluster.a.api('POST', `${DRIVES}/data/fork`, { name: 'copy' }),
      ];
      for (const reply of seals) assertError(reply, 503, 'database_unavailable');
      await box.sh('echo later | tee more >/data/more; sync');
      return loseNodeOf(box);
    });
    assert.equal(await sql("SELECT COUNT(*) FROM attachments WHERE pending_layer_id <> ''"), '2');
    await owner.startDaemon();
    const files = await (await resume(other)).sh('echo $(cat note more /data/note /data/more)');
    assert.equal(files, 'unsafe later unsafe later');
  });

  it("takes back a lost node's disks when the commit that stores one is late", async () => {
    const { owner, other } = await loseWriter();
    const committed = link.delayAfter(/^INSERT INTO layers/);
    await owner.startDaemon();
    await committed;
    assert.equal(await (await resume(other)).sh('echo $(cat note /data/note)'), 'unsafe unsafe');
  });

  it('starts no second session when the commit of a resume is late', async () => {
    const { a } = cluster;
    const first = await a.create({ name: 'box' });
    await first.sh('echo kept >note');
    await first.stop();
    // Which shows a second session even if the first is settled a moment later.
    await sql('CREATE UNIQUE INDEX one ON sessions (sandbox_id) WHERE stopped_at = 0');
    try {
      const ask = (node) => node.api('GET', `${SANDBOXES}/box?resume=true`);
      const committed = link.delayAfter(/^INSERT INTO sessions/);
      assertError(await ask(a), 503, 'database_unavailable');
      const replies = await Promise.all(
        cluster.nodes.map((node) =>
          until(`${node.name} resumes it`, async () => {
            const reply = await ask(node);
            return reply.status !== 503 && reply;
          }),
        ),
      );
      await committed;
      const machines = cluster.nodes.flatMap((node) => node.machines()).map(({ id }) => id);
      for (const reply of replies) assert.deepEqual(machines, [accepted(reply).session.id]);
    } finally {
      await sql('DROP INDEX one');
    }
    assert.equal(await (await resume(a)).sh('cat note'), 'kept');
  });

  for (const table of ['attachments', 'sessions']) {
    it(`frees a create's name and drive when its commit to ${table} is late`, async () => {
      const { a } = cluster;
      await (await startWriter()).remove();
      const committed = link.delayAfter(RegExp(`^INSERT INTO ${table}`));
      const create = () => a.api('POST', SANDBOXES, { name: 'box', mounts });
      assertError(await create(), 503, 'database_unavailable');
      await committed;
      await until('it can be created', async () => (await create()).body.session);
      assert.equal(await (await a.get('box')).sh('cat /data/note'), 'unsafe');
    });
  }

  it('frees the name of a create whose source failed while the database did', async () => {
    const { a } = cluster;
    await refusing('DELETE ON sandboxes', async () => {
      // The guest's own loopback, where nothing listens.
      const source = { type: 'tarball', url: 'http://127.0.0.1:1/source.tgz' };
      assert.equal((await a.api('POST', SANDBOXES, { name: 'box', source })).status, 400);
      assert.equal(await sql('SELECT awaits_source FROM sandboxes'), '1');
    });
    await until('it is gone', async () => (await a.api('GET', `${SANDBOXES}/box`)).status === 404);
    await a.create({ name: 'box' });
  });

  it('has the others read their firewalls anew when a node leaves', async () => {
    const { a, b } = cluster;
    // A node that is stopped takes no mark, so the one that it has afterwards is new.
    await a.killDaemon();
    await sql('UPDATE nodes SET missed_rules = 0');
    await b.shutdown();
    assert.equal(await sql(`SELECT status FROM nodes WHERE id = '${b.id}'`), 'left');
    assert.equal(await sql(`SELECT missed_rules FROM nodes WHERE id = '${a.id}'`), '1');
  });
});
