// Pulls from docker-registry, names, and sandboxes on images that are not the default.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, it } from 'node:test';
import {
  Home,
  IN_CONTAINERS,
  OWN,
  SANDBOXES,
  SLOW,
  assertError,
  succeeded,
  until,
} from './harness.mjs';
import { blob, busyboxEntries, dockerArchive, file, makeImage, makeIndex } from './images.mjs';
import { ociArchive, tar } from './images.mjs';
import {
  BASIC,
  Distribution,
  IDENTITY_TOKEN,
  IMAGES,
  LOGIN,
  pull,
  removeImage,
  tryImport,
  tryPull,
  useImageCache,
} from './registries.mjs';
import { makeSample, SAMPLE, SURVIVORS } from './sample-image.mjs';
import { Authority } from './world/authority.mjs';

const SMALL = { resources: { vcpus: 1 }, persistent: false };
const sh = async (box, script, options) => succeeded(await box.run(['sh', '-ec', script], options));
const tryCreate = (home, config) => home.api('POST', '/v3/sandboxes', { ...SMALL, ...config });

function inDockerFormat(image) {
  const DOCKER = 'application/vnd.docker';
  const mediaType = `${DOCKER}.distribution.manifest.v2+json`;
  const text = `${image.bytes}`
    .replace(image.mediaType, mediaType)
    .replace(image.config.mediaType, `${DOCKER}.container.image.v1+json`)
    .replaceAll(image.layers[0].mediaType, `${DOCKER}.image.rootfs.diff.tar.gzip`);
  return { ...image, ...blob(mediaType, Buffer.from(text)) };
}

describe('images', () => {
  const home = new Home({ 'default-image': 'base:1' });
  const registry = new Distribution();
  let authority, other, id;

  const imageFiles = () => fs.readdirSync(join(home.state, 'images')).sort();
  const namesIn = async (it) => (await it.call('GET', IMAGES)).images.map(({ name }) => name);
  const logIn = (config) => {
    fs.mkdirSync(home.env.DOCKER_CONFIG, { recursive: true });
    fs.writeFileSync(join(home.env.DOCKER_CONFIG, 'config.json'), JSON.stringify(config));
  };

  before(async () => {
    await home.open();
    useImageCache(home);
    await registry.open(home.dir);
    await registry.push('team/app', '1', SAMPLE);
    authority = new Authority(home.dir, 'company');
    const table = 'node24 = team/app:1\nvercel/sandbox/node:24 = team/gone:24\nnode22 =\n';
    home.configure({
      'image-registry': registry.host,
      'extra-ca': authority.file,
      'managed-images': registry.write('managed', table),
      'egress-allow': '127.0.0.1',
    });
    await home.startDaemon();
    other = await home.addProject('other');
    ({ id } = await pull(home, 'team/app:1'));
  });
  after(() => home.close().finally(() => registry.close()));

  describe('a sandbox on BusyBox', () => {
    let box;
    before(async () => (box = await home.create({ ...SMALL, image: 'team/app:1' })));
    after(() => box.remove());

    it('shows the digest that the registry has', () => {
      assert.equal(box.sandbox.image, `team/app@${SAMPLE.digest}`);
    });

    it('has the USER, WORKDIR and ENV', async () => {
      assert.equal(box.session.cwd, '/srv/app');
      const said = await sh(box, 'touch mine; echo $(id -u) $(id -g) $PWD $HOME $GREETING $PATH');
      assert.equal(said, '1234 77 /srv/app /home/app a b=c /bin');
    });

    it('is given what the image lacks', async () => {
      const script = `touch /tmp/mine; grep -q nameserver /etc/resolv.conf
        grep -q localhost /etc/hosts; grep -q 'BEGIN CERT' $SSL_CERT_FILE; hostname`;
      assert.equal(await sh(box, script), box.name);
    });

    it('runs as root without sudo', async () => {
      assert.equal(await sh(box, '! which sudo bash; id -u', { sudo: true }), '0');
    });

    it('matches the image file for file', async () => {
      const script = `cd /; find data | while read -r f; do
        stat -c '%n %f %u %g %Y %t,%T' $f | tr '\\n' ' '
        if [ -L $f ]; then readlink $f; elif [ -f $f ]; then md5sum <$f; else echo; fi; done`;
      const TYPES = { 0: 0o100000, 2: 0o120000, 3: 0o20000, 5: 0o40000, 6: 0o10000 };
      // A container has 65536 ids, and shows any other as nobody's.
      const shown = (id) => (IN_CONTAINERS && id > 65535 ? 65534 : id);
      const line = ({ name, type, mode = 0o644, uid = 0, gid = 0, mtime = 1.7e9, ...rest }) => {
        const sum = type === '0' && `${createHash('md5').update(rest.content).digest('hex')}  -`;
        const numbers = `${(TYPES[type] | mode).toString(16)} ${shown(uid)} ${shown(gid)} ${mtime}`;
        const { major = 0, minor = 0, link = '' } = rest;
        return `${name} ${numbers} ${major},${minor} ${sum || link}`;
      };
      const expected = [...SURVIVORS, file('data/twin2', 'twins')].map(line);
      const found = (await sh(box, script, { sudo: true })).split('\n');
      const tidy = (lines) => lines.map((it) => it.trim()).sort();
      assert.deepEqual(tidy(found), tidy(expected));
      assert.match(await sh(box, "stat -c '%h %i' /data/twin /data/twin2"), /^(2 \d+)\n\1$/);
    });

    it('has a terminal', async () => {
      const argv = ['script', '-qec', `sandlot connect ${box.name}`, '/dev/null'];
      const input = 'echo "on $(tty) $((6 * 7))"; exit\n';
      assert.match(succeeded(await home.launch(argv, { input }).done), /on \/dev\/pts\/\d+ 42/);
    });
  });

  if (IN_CONTAINERS) {
    it('says why a container cannot run as a USER above 65535', async () => {
      const image = makeImage([busyboxEntries()], { User: '100000' });
      const imported = await tryImport(home, 'high', dockerArchive({ 'some:name': image }));
      const box = await home.create({ ...SMALL, image: imported.image.image });
      await assert.rejects(box.run(['true']), /cannot become 100000: .* id above 65535/);
      assert.equal(await sh(box, 'id -u', { sudo: true }), '0');
      await box.remove();
      await home.call('DELETE', `${IMAGES}?reference=high`);
    });
  }

  it('runs commands and file calls on an image of one static program', async () => {
    const source = `#include <unistd.h>
      int main(int argc, char **argv) { return access(argv[1], W_OK) ? 9 : 0; }`;
    const program = join(home.dir, 'writable');
    const flags = ['-static', '-s', '-xc', '-', '-o', program];
    execFileSync('cc', flags, { input: source });
    const entry = file('writable', fs.readFileSync(program), { mode: 0o755 });
    const image = makeImage([[entry]], { User: '65532:65532', WorkingDir: '/work' });
    const imported = await tryImport(home, 'bare', dockerArchive({ 'some:name': image }));
    const box = await home.create({ ...SMALL, image: imported.image.image, persistent: true });

    const mayWrite = async (path, sudo) => (await box.run(['/writable', path], { sudo })).status;
    assert.equal((await box.write(tar([file('note', 'kept')]), { 'x-cwd': '/work' })).status, 200);
    await home.call('POST', `${box.path}/fs/mkdir`, { path: 'made' });
    assert.deepEqual([await mayWrite('note'), await mayWrite('made')], [0, 0]);
    assert.deepEqual([await mayWrite('/writable'), await mayWrite('/writable', true)], [9, 0]);

    // Without its name it stays for the sandbox, and goes with it.
    await box.stop();
    assert.equal((await removeImage(home, 'bare')).status, 200);
    await box.resume();
    assert.equal((await box.read('/work/note')).text, 'kept');
    await (await home.create({ ...SMALL, image: box.sandbox.image })).remove();
    await box.remove();
    await until('the image is gone', () => !imageFiles().includes(`${imported.image.id}.sqfs`));
  });

  describe('pull', () => {
    it("takes Docker's manifests, zstd, and this platform's entry of an index", async () => {
      const foreign = makeImage([[file('wrong')]], {}, { architecture: 'arm64' });
      const index = makeIndex([foreign, makeSample({ compression: 'zstd' })]);
      for (const [tag, image] of Object.entries({ docker: inDockerFormat(SAMPLE), index })) {
        await registry.push('team/app', tag, image);
        const pulled = await pull(home, `team/app:${tag}`);
        assert.deepEqual([pulled.id, pulled.image], [id, `team/app@${image.digest}`]);
      }
    });

    it('knows one image by all its spellings', async () => {
      assert.equal((await pull(home, `${registry.host}/team/app:1`)).name, 'team/app:1');
      const pinned = await pull(home, `team/app:ignored@${SAMPLE.digest}`);
      assert.deepEqual([pinned.name, pinned.id], [`team/app@${SAMPLE.digest}`, id]);
    });

    it('looks in library/ for a name of one part', async () => {
      await registry.push('library/official', 'latest', SAMPLE);
      assert.equal((await pull(home, 'official')).name, 'official:latest');
    });

    it('says that an image is missing, also to a create', async () => {
      assert.equal((await tryPull(home, 'team/app:2')).error.code, 'not_found');
      assertError(await tryCreate(home, { image: 'team/app:2' }), 404, 'not_found', /team\/app:2/);
    });

    it('refuses a malformed request', async () => {
      const bodies = [
        {},
        { reference: 'Team/App' },
        { reference: 'app@sha256:12' },
        { reference: 'https://registry.test/app' },
        { reference: 'app', credentials: { username: 'only' } },
      ];
      for (const body of bodies) {
        assertError(await home.api('POST', `${IMAGES}/pull`, body), 400, 'bad_request');
      }
      const following = await home.api('POST', `${IMAGES}/pull`, { reference: 'app', join: true });
      assertError(following, 404, 'not_found');
    });

    it('speaks TLS to a registry that it trusts', async () => {
      const good = await registry.start({ identity: authority.issue(['127.0.0.1']) });
      assert.equal((await pull(home, `${good}/team/app:1`)).id, id);
      const identity = new Authority(home.dir, 'unknown').issue(['127.0.0.1']);
      const { error } = await tryPull(home, `${await registry.start({ identity })}/team/app:1`);
      assert.match(error.message, /TLS with 127.0.0.1: .*certificate/);
    });
  });

  describe('credentials', () => {
    let guarded, tokened;
    before(async () => {
      guarded = await registry.startWithPassword();
      tokened = await registry.startWithTokens();
    });
    after(() => logIn({}));

    it('are needed, and a wrong one is as none', async () => {
      for (const host of [guarded, tokened]) {
        for (const credentials of [undefined, { ...LOGIN, password: 'open barley' }]) {
          const { error } = await tryPull(home, `${host}/team/app:1`, { credentials });
          assert.equal(error.code, 'not_found');
          assert.match(error.message, /needs other credentials/);
        }
        assert.equal((await pull(home, `${host}/team/app:1`, { credentials: LOGIN })).id, id);
      }
    });

    it('may be an identity token, or absent for a public image', async () => {
      const credentials = { identityToken: IDENTITY_TOKEN };
      assert.equal((await pull(home, `${tokened}/team/app:docker`, { credentials })).id, id);
      await registry.push('public/app', '1', SAMPLE);
      assert.equal((await pull(home, `${tokened}/public/app:1`)).id, id);
    });

    it("of one project do not give its image to another, nor do the daemon's", async () => {
      logIn({ auths: { [guarded]: { auth: BASIC.slice('Basic '.length) } } });
      const repository = `${guarded}/team/app`;
      const byHash = `sandlot/default@sha256:${id}`;
      for (const image of [`${repository}:1`, `${repository}@${SAMPLE.digest}`, byHash]) {
        assertError(await tryCreate(other, { image }), 404, 'not_found');
      }
      assertError(await removeImage(other, `${repository}:1`), 404, 'not_found');
      assert.deepEqual(await namesIn(other), []);
    });

    it("come from the daemon's config.json for the operator's create", async () => {
      await (await home.create({ ...SMALL, image: `${guarded}/team/app:docker` })).remove();
    });

    it("come from the CLI's own config.json, and not only the daemon's", SLOW, async () => {
      const env = { DOCKER_CONFIG: join(home.dir, 'elsewhere') };
      fs.renameSync(home.env.DOCKER_CONFIG, env.DOCKER_CONFIG);
      const pulled = await home.cli(['image', 'pull', `${guarded}/team/app:1`], { env });
      assert.equal(succeeded(pulled), `${guarded}/team/app@${SAMPLE.digest}`);
    });

    it('come from a credential helper', async () => {
      const answer = JSON.stringify({ Username: LOGIN.username, Secret: LOGIN.password });
      const script = `#!/bin/sh\n[ "$1 $(cat)" = "get ${tokened}" ] && echo '${answer}'\n`;
      fs.writeFileSync(join(home.dir, 'bin/docker-credential-test'), script, { mode: 0o755 });
      logIn({ credHelpers: { [tokened]: 'test' } });
      assert.equal((await pull(home, `${tokened}/team/app:index`)).id, id);
    });

    it("come from a project's secret for the host", async () => {
      const image = `${guarded.replace('127.0.0.1', 'registry.test')}/team/app:1`;
      fs.appendFileSync('/etc/hosts', '127.0.0.1 registry.test\n');
      await home.restart({ 'trusted-registries': `http://${image.split('/')[0]}` });
      assertError(await tryCreate(other, { image }), 404, 'not_found');
      const secret = { value: BASIC, prefix: '', domains: ['registry.test'] };
      await other.call('PUT', `${OWN}/secrets/registry`, secret);
      await (await other.create({ ...SMALL, image })).remove();
      await other.call('DELETE', `${OWN}/secrets/registry`);
    });

    it('are written nowhere', () => {
      for (const name of ['daemon.log', 'audit.log', 'sandlot.db', 'sandlot.db-wal']) {
        const content = fs.readFileSync(join(home.state, name), 'latin1');
        for (const secret of [LOGIN.password, BASIC.slice(6), IDENTITY_TOKEN]) {
          assert.ok(!content.includes(secret), name);
        }
      }
    });
  });

  describe('names', () => {
    const archive = ociArchive({ any: SAMPLE });

    it("of the server cannot be a project's", async () => {
      for (const name of ['vercel/sandbox/node:24', 'sandlot/default', `a@${SAMPLE.digest}`]) {
        const reply = await home.api('POST', `${IMAGES}/import?name=${name}`, 'unread');
        assertError(reply, 400, 'bad_request');
      }
    });

    it('become the default image only by the hand of the operator', async () => {
      assert.equal((await tryImport(other, 'base:1', archive)).image.shared, false);
      assertError(await tryCreate(home, {}), 404, 'not_found', /base:1/);
      await removeImage(other, 'base:1');

      await tryImport(home, 'base:1', archive);
      const box = await other.create(SMALL);
      assert.equal(box.sandbox.image, `base@sha256:${id}`);
      await box.remove();
      assertError(await removeImage(other, 'base:1'), 409, 'conflict');
    });

    it("can be a project's default", async () => {
      await home.admin.call('PATCH', `${OWN}/projects/other`, { defaultImage: 'team/app:index' });
      const box = await other.create(SMALL);
      assert.match(box.sandbox.image, /^team\/app@sha256:/);
      await box.remove();
    });

    it("of Vercel's runtimes get its user and folders", async () => {
      const box = await other.create({ ...SMALL, runtime: 'node24' });
      assert.equal(box.sandbox.runtime, 'node24');
      const said = await sh(box, 'touch mine; echo $(id -un) $PWD $HOME $LANG');
      assert.match(said, /^vercel-sandbox \/vercel\/sandbox \/vercel C.UTF-8$/);
      const again = await home.create({ ...SMALL, image: box.sandbox.image });
      assert.equal(again.sandbox.image, box.sandbox.image);
      await Promise.all([box.remove(), again.remove()]);
      assertError(await removeImage(other, 'sandlot/runtime:node24'), 403, 'forbidden');
    });

    it('of Vercel never get another image than the table says', async () => {
      const missing = await tryCreate(home, { image: 'vercel/sandbox/node:24' });
      assertError(missing, 404, 'not_found', /team\/gone:24, which stands for vercel/);
      const unknown = await tryCreate(home, { image: 'vercel/sandbox/node:8' });
      assertError(unknown, 404, 'not_found', /managed-images/);
      assertError(await tryCreate(home, { runtime: 'node22' }), 400, 'bad_request', /node22/);
      assert.deepEqual((await home.call('GET', SANDBOXES)).sandboxes, []);
    });

    it('that are shared go when the settings no longer give them', async () => {
      await home.restart({ 'managed-images': registry.write('managed', 'node24 = team/app:2') });
      assert.ok(!(await namesIn(home)).includes('sandlot/runtime:node24'));
      await until('its file is gone', () => `${imageFiles()}` === `${id}.sqfs`);
    });
  });

  it('leaves nothing behind', () => home.close());
});
