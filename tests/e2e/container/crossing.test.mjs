// The host's kernel mounts a container's disks, so it must get none that a guest's kernel wrote.
import assert from 'node:assert/strict';
import { before, it } from 'node:test';
import { DRIVES, OWN, SANDBOXES, SLOW, accepted, assertError, succeeded } from '../harness.mjs';
import { busyboxEntries, file, makeImage, ociArchive } from '../images.mjs';
import { dropSnapshot, fsck, gc, layerFiles, seal } from '../layers.mjs';
import { editStore, from, snapshot, tryResume } from '../snapshot-calls.mjs';
import { describeContainers } from './containers.mjs';

// Revision 2, with an effective cap_net_bind_service.
const CAPABILITY = '0100000200040000000000000000000000000000';

const decorate = (dir) => `mkdir -p ${dir}; cd ${dir}
  echo one >owned; chown 1234:65535 owned; chmod 640 owned; ln owned hard; ln -s owned soft
  echo two >setuid; chmod 4755 setuid; mkdir group; chown :77 group; chmod 3770 group; mkfifo fifo
  echo three >capable
  python3 -c 'import os
os.setxattr("owned", "user.note", b"kept")
os.setxattr("capable", "security.capability", bytes.fromhex("${CAPABILITY}"))'`;

const inventory = (dir) => `cd ${dir}; python3 -c 'import os
for name in sorted(set(os.listdir()) - {"lost+found"}):
    it = os.lstat(name)
    marks = [] if name == "soft" else sorted(os.listxattr(name))
    print(name, oct(it.st_mode), it.st_uid, it.st_gid, it.st_nlink,
          *(key + "=" + os.getxattr(name, key).hex() for key in marks))'`;

const DECORATED = `capable 0o100644 0 0 1 security.capability=${CAPABILITY}
fifo 0o10644 0 0 1
group 0o43770 0 77 2
hard 0o100640 1234 65535 2 user.note=6b657074
owned 0o100640 1234 65535 2 user.note=6b657074
setuid 0o104755 0 0 1
soft 0o120777 0 0 1`;

// All of these are the image's.
const REARRANGE = `rm /etc/issue; rm -r /etc/skel; mkdir /etc/skel
  python3 -c 'import os; os.rename("/etc/apt", "/opt/moved")'`;
const REARRANGED = 'test ! -e /etc/issue -a ! -e /etc/apt; ls -A /etc/skel; find /opt/moved | sort';

const assertNeedsMicroVm = (reply, message) =>
  assertError(reply, 400, 'disk_needs_microvm', message);

describeContainers('a disk', {}, (home) => {
  let project;
  const use = (isolation) => home.admin.call('PATCH', `${OWN}/projects/${project}`, { isolation });
  const tryCreate = (config) => home.api('POST', '/v3/sandboxes', config);
  const mounting = (drive, mode) => ({ mounts: { '/data': { drive, mode } } });
  const addDrive = async (name) =>
    assert.equal((await home.api('POST', `${DRIVES}/${name}`, {})).status, 201);

  async function createIn(isolation, config) {
    await use(isolation);
    const box = await home.create(config);
    assert.equal(box.session.isolation, isolation);
    return box;
  }

  async function assertContainerHas(config, script, expected) {
    const box = await createIn('container', { persistent: false, ...config });
    assert.equal(await box.sudo(script), expected);
    await box.remove();
  }

  before(async () => {
    ({ project } = await home.call('GET', `${OWN}/status`));
  });

  it("of a container is the same in a microVM, and from then on a microVM's", async () => {
    await addDrive('shared');
    const box = await createIn('container', mounting('shared', 'read-write'));
    await box.sudo(`${decorate('/opt/own')}\n${decorate('/data')}\n${REARRANGE}`);
    const rearranged = await box.sudo(REARRANGED);
    assert.match(rearranged, /^\/opt\/moved\n\/opt\/moved\/./);
    const assertAsWritten = async () => {
      assert.equal(await box.sudo(inventory('/opt/own')), DECORATED);
      assert.equal(await box.sudo(inventory('/data')), DECORATED);
      assert.equal(await box.sudo(REARRANGED), rearranged);
    };
    const first = { id: await seal(box) };
    // Each session has other ids on the host.
    await box.resume();
    await assertAsWritten();
    await box.stop();

    await use('microvm');
    assert.equal((await box.resume()).session.isolation, 'microvm');
    await assertAsWritten();
    await box.sudo('touch /data/new /new');
    const second = { id: await seal(box) };

    await use('container');
    assertNeedsMicroVm(await tryResume(box), new RegExp(`image commit ${second.id}`));
    assertNeedsMicroVm(await tryCreate(from(second)));
    assertNeedsMicroVm(await tryCreate(mounting('shared', 'read-write')), /drive "shared"/);
    await assertContainerHas({ ...from(first), mounts: {} }, inventory('/opt/own'), DECORATED);

    // A refusal leaves the sandbox and its drive as they were.
    await use('microvm');
    await box.resume();
    await box.sh('ls /data/new /new');
    await home.removeAll();
  });

  it('of a running microVM is refused as a live snapshot, a fork or a drive', async () => {
    await addDrive('busy');
    const box = await createIn('microvm', mounting('busy', 'read-write'));
    await box.sh('touch file /data/file');
    await use('container');
    assertNeedsMicroVm(await tryCreate(from(await snapshot(box, { live: true }))));
    const fork = { live: true, mounts: {} };
    assertNeedsMicroVm(await home.api('POST', `${SANDBOXES}/${box.name}/fork`, fork));
    await home.call('POST', `${DRIVES}/busy/fork`, { name: 'copy' });
    for (const config of [mounting('copy', 'read-write'), mounting('busy', 'snapshot')]) {
      assertNeedsMicroVm(await tryCreate(config), /the drive/);
    }
    assert.deepEqual(await home.names(), [box.name]);
    await box.sh('touch file /data/file; sync');
    await home.removeAll();
  });

  it('that a microVM only read stays open to containers', async () => {
    await addDrive('read');
    const writer = await createIn('container', mounting('read', 'read-write'));
    await writer.sh('echo kept >/data/file');
    await writer.stop();
    const reader = await createIn('microvm', mounting('read', 'snapshot'));
    assert.equal(await reader.sh('cat /data/file'), 'kept');
    await reader.stop();
    await assertContainerHas(mounting('read', 'read-write'), 'cat /data/file', 'kept');
    await home.removeAll();
  });

  it('keeps its writer through a merge', async () => {
    const box = await createIn('container');
    const write = async (line) => {
      await box.resume();
      await box.sh(`echo ${line} >>history`);
      return seal(box);
    };
    const mergeAway = async (id) => {
      await dropSnapshot(home, id);
      await gc(home);
      assert.equal(layerFiles(home).length, 1);
    };
    const [first, second] = [await write('one'), await write('two')];
    await mergeAway(first);
    await assertContainerHas(from({ id: second }), 'cat history', 'one\ntwo');

    await use('microvm');
    const third = await write('three');
    await mergeAway(second);
    await use('container');
    assertNeedsMicroVm(await tryCreate(from({ id: third })));
    assert.equal((await fsck(home)).ok, true);
    await home.removeAll();
  });

  it('keeps all that marks its files through `image commit`', SLOW, async () => {
    const box = await createIn('microvm');
    await box.sudo(`${decorate('/opt/own')}\n${REARRANGE}`);
    const rearranged = await box.sudo(REARRANGED);
    const id = await seal(box);
    await use('container');
    succeeded(await home.cli(['image', 'commit', id, 'made:1'], { timeout: 3.6e6 }));
    const script = `${inventory('/opt/own')}\n${REARRANGED}`;
    await assertContainerHas({ image: 'made:1' }, script, `${DECORATED}\n${rearranged}`);
    await home.removeAll();
  });

  // A small image, since a commit reads all of it.
  async function writeOnSmallImage(isolation) {
    const image = makeImage([[...busyboxEntries(), file('given', 'a')]]);
    const archive = ociArchive({ 'small:1': image });
    accepted(await home.api('POST', `${OWN}/images/import?name=small:1`, archive));
    const box = await createIn(isolation, { image: 'small:1' });
    succeeded(await box.run(['sh', '-c', 'echo b >/added'], { sudo: true }));
    return seal(box);
  }

  async function assertCommitHelps(id) {
    await use('container');
    assertNeedsMicroVm(await tryCreate(from({ id })), new RegExp(`image commit ${id} IMAGE`));
    succeeded(await home.cli(['image', 'commit', id, 'made:1']));
    const made = await createIn('container', { image: 'made:1' });
    assert.equal(succeeded(await made.run(['cat', '/given', '/added'])), 'ab');
  }

  it('of a microVM reaches a container through `image commit`', async () => {
    await assertCommitHelps(await writeOnSmallImage('microvm'));
    await home.removeAll();
  });

  it('that was imported is refused, as is its image, until `image commit`', async () => {
    const id = await writeOnSmallImage('container');
    const { bytes } = await home.api('GET', `${OWN}/snapshots/${id}/export`);
    const importIt = async () =>
      accepted(await home.api('POST', `${OWN}/snapshots/import`, bytes)).snapshot;

    // An image that was made here stays fit, though an import brings the same.
    assertNeedsMicroVm(await tryCreate(from(await importIt())), /imported/);
    await createIn('container', from({ id }));
    await home.removeAll();
    await gc(home);

    const imported = await importIt();
    await assertCommitHelps(imported.id);
    // The layer is refused first, so only this shows that the image would be too.
    await editStore(home, 'UPDATE layers SET by_container = 1');
    assertNeedsMicroVm(await tryCreate(from(imported)), /an image that came with an imported/);
  });
});
