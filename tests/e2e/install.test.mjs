// `make install` and the package, from one clean build of a clone that is gone before they run.
// The host is changed only in overlays, in a mount namespace of this file's.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { ROOT } from '../clients/harness.mjs';
import {
  CACHE,
  IN_CONTAINERS,
  IS_ROOT,
  PATIENCE_MS,
  describeHome,
  fixture,
  launch,
  succeeded,
  walk,
} from './harness.mjs';

const has = (program) => fs.existsSync(`/usr/bin/${program}`);
const needs = (program) => !has(program) && `${program} is not installed`;
const NOT_DEBIAN = !fs.existsSync('/etc/debian_version') && 'this is not Debian or Ubuntu';
const NOT_ROOT = !IS_ROOT && 'installing a package needs root';
const SKIP =
  (IN_CONTAINERS && 'it does not depend on the isolation, and make test-full has it on microVMs') ||
  (!fs.existsSync(join(ROOT, '.git')) && 'this is not a git checkout');

// With the changes that are not committed yet.
const BUILD = `mkdir origin
  git -C "$ROOT" ls-files -z --cached --others --exclude-standard |
    tar -C "$ROOT" -c --null --ignore-failed-read -T - | tar -C origin -x
  git -C origin init --quiet
  git -C origin add --all --force
  git -C origin -c user.name=test -c user.email=test@example.test commit --quiet -m test
  git clone --quiet "file://$PWD/origin" clone
  make -C clone
  make -C clone install PREFIX="$PWD/a prefix"
  make -C clone install DESTDIR="$PWD/stage"
  cp -a stage emptied
  touch emptied/usr/local/bin/neighbour
  make -C clone uninstall DESTDIR="$PWD/emptied"
  if [[ -f /etc/debian_version ]]; then
    make -C clone deb
    mv clone/build/sandlot_*.deb sandlot.deb
  fi
  rm -rf origin clone`;

// With an empty /run, the package's scripts find no init to talk to.
const PRIVATE_HOST = `for folder in etc usr var/lib var/cache var/log; do
    mkdir -p "host/$folder"/{upper,work}
    mount -t overlay overlay "/$folder" \\
      -o "lowerdir=/$folder,upperdir=host/$folder/upper,workdir=host/$folder/work"
  done
  mount -t tmpfs none /run
  rm -rf /etc/sandlot /var/lib/sandlot /var/cache/sandlot
  sed -i "/^root:/s|:/root:|:$HOME:|" /etc/passwd
  echo ready
  exec sleep infinity`;

function define(home) {
  const at = (path) => join(home.dir, path);
  const filesIn = (path) =>
    walk(at(path))
      .filter(({ entry }) => !entry.isDirectory())
      .map((file) => file.path.slice(at(path).length + 1));
  const bash = (script) => ['bash', '-euo', 'pipefail', '-c', script];
  const sh = async (script, options) => succeeded(await home.launch(bash(script), options).done);

  before(() => sh(BUILD, { env: { ROOT, MAKEFLAGS: '', CI: '' }, timeout: 5 * PATIENCE_MS }));

  it('runs a sandbox from the prefix', async () => {
    await home.shutdown();
    assert.equal(await sh('"a prefix/bin/sandlot" run -- echo hello'), 'hello');
    assert.equal(fs.readlinkSync(`/proc/${home.daemon()}/exe`), at('a prefix/bin/sandlot'));
  });

  it('tells an init when it is ready', async () => {
    await home.shutdown();
    const init = home.launch(['python3', fixture('init.py'), at('a prefix/bin/sandlot')]);
    const heard = succeeded(await init.done);
    assert.match(heard, /^STATUS=Starting.*\nREADY=1\nSTATUS=Listening on http:.*\n401$/);
  });

  it('stages under DESTDIR, with units that name the prefix alone', () => {
    const files = filesIn('stage/usr/local');
    assert.deepEqual(files, filesIn('a prefix'));
    for (const file of [
      'share/man/man1/sandlot.1',
      'share/man/man5/sandlot.conf.5',
      'share/man/man8/sandlot.service.8',
      'share/bash-completion/completions/sandlot',
      'share/zsh/site-functions/_sandlot',
      'share/fish/vendor_completions.d/sandlot.fish',
    ]) {
      assert.match(fs.readFileSync(at(`stage/usr/local/${file}`), 'utf8'), /sandlot/);
    }
    const unit = fs.readFileSync(at('stage/usr/local/lib/systemd/system/sandlot.service'), 'utf8');
    assert.match(unit, /^ExecStart="\/usr\/local\/bin\/sandlot" serve$/m);
  });

  it('has no dead link in its pages', () => {
    const folder = at('stage/usr/local/share/doc/sandlot');
    const links = fs
      .readdirSync(folder)
      .filter((name) => name.endsWith('.md'))
      .flatMap((name) => [...fs.readFileSync(join(folder, name), 'utf8').matchAll(/\]\(([^)#:]+)[)#]/g)])
      .map(([, target]) => target);
    assert.ok(links.length > 0);
    assert.deepEqual(links.filter((target) => !fs.existsSync(join(folder, target))), []);
  });

  it('refuses a prefix that is not absolute', async () => {
    const env = { PREFIX: '~/.local', DESTDIR: at('refused') };
    const { status, stderr } = await home.launch([join(ROOT, 'scripts/install.sh')], { env }).done;
    assert.match(stderr, /PREFIX must be an absolute path/);
    assert.deepEqual([status, fs.existsSync(at('refused'))], [1, false]);
  });

  it('uninstalls its files, and no other', () => {
    assert.deepEqual(filesIn('emptied'), ['usr/local/bin/neighbour']);
  });

  it('has units that systemd finds no fault in', { skip: needs('systemd-analyze') }, async () => {
    const verify = 'systemd-analyze verify --man=no "a prefix"/lib/systemd/system/* 2>&1';
    assert.doesNotMatch(await sh(verify), /sandlot/);
  });

  it('is a package that lintian passes', { skip: NOT_DEBIAN || needs('lintian') }, async () => {
    await sh('lintian --allow-root --fail-on error,warning sandlot.deb');
  });

  it('is a package that names what it needs and what it holds', { skip: NOT_DEBIAN }, async () => {
    const depends = (await sh('dpkg-deb --field sandlot.deb Depends')).split(/, | \(.*?\),? ?/);
    for (const name of ['libseccomp2', 'libsqlite3-0', 'qemu-system-x86', 'mmdebstrap']) {
      assert.ok(depends.includes(name), `${name} is not in ${depends}`);
    }
    const sources = await sh('dpkg-deb --field sandlot.deb Built-Using');
    const files = await sh('dpkg-deb --contents sandlot.deb');
    assert.match(sources, /glibc \(= .*xterm.* \(= /);
    assert.match(files, /embedded\/.*xterm.*\.copyright/);
  });

  it('installs, upgrades and goes as a package', { skip: NOT_DEBIAN || NOT_ROOT }, async (t) => {
    const holder = home.launch(['unshare', '--mount', ...bash(PRIVATE_HOST)], { timeout: 0 });
    const enter = ['nsenter', `--target=${holder.child.pid}`, '--mount'];
    const env = {
      PATH: '/usr/sbin:/usr/bin:/sbin:/bin',
      HOME: home.dir,
      SANDLOT_CACHE: CACHE,
      DEB: at('sandlot.deb'),
    };
    const attempt = (script) => launch([...enter, ...bash(script)], { env }).done;
    const asRoot = async (script) => succeeded(await attempt(script));
    await holder.says(/ready/);
    t.after(async () => {
      await attempt('sandlot shutdown');
      holder.child.kill('SIGKILL');
      await holder.done;
    });

    await t.test("it runs a sandbox in the host's home, with the settings in /etc", async () => {
      await asRoot(`dpkg --no-triggers --install "$DEB"
        printf 'listen = 127.0.0.1:7300\\npool-size = 0\\nimage-wait = 10m\\n' |
          tee -a /etc/sandlot/sandlot.conf
        sandlot create --name work --timeout 1h
        sandlot exec work -- sh -c 'echo kept >note; echo running >/dev/shm/mark'`);
      const variables = JSON.parse(await asRoot('sandlot env --json'));
      assert.equal(variables.SANDLOT_URL, 'http://127.0.0.1:7300');
      assert.equal(variables.PYTHONPATH, '/var/lib/sandlot/clients/python');
      assert.equal(await asRoot('stat -c %a /var/lib/sandlot'), '700');
    });

    await t.test("it leaves root's other homes, and a login, in force", async () => {
      const own = at('.local/share/sandlot');
      const homeOf = async (variables) =>
        JSON.parse(await asRoot(`${variables} sandlot env --json`)).PYTHONPATH;
      await asRoot(`SANDLOT_HOME=${own} sandlot login http://127.0.0.1:7300 \\
        </var/lib/sandlot/token`);
      assert.equal(await homeOf(''), `${own}/clients/python`);
      assert.equal(await homeOf(`SANDLOT_HOME=${own}`), `${own}/clients/python`);
      await asRoot('sandlot logout');
      assert.equal(await homeOf(''), '/var/lib/sandlot/clients/python');
    });

    await t.test('an upgrade leaves the sandbox running', async () => {
      await asRoot('dpkg --no-triggers --install "$DEB"');
      assert.equal(await asRoot('sandlot exec work -- cat /dev/shm/mark'), 'running');
    });

    await t.test('a removal stops and saves it, and a purge keeps it', async () => {
      await asRoot('dpkg --no-triggers --remove sandlot');
      assert.equal(await asRoot('find /var/lib/sandlot -type s'), '');
      await asRoot('cp /etc/sandlot/sandlot.conf /var/lib/sandlot');
      const farewell = await asRoot('dpkg --no-triggers --purge sandlot');
      assert.match(farewell, /\/var\/lib\/sandlot is kept/);
      assert.equal(await asRoot('find /etc -name "sandlot*"'), '');
      await asRoot('dpkg --no-triggers --install "$DEB"');
      assert.equal(await asRoot('sandlot exec work -- sh -c "cat note; ls /dev/shm"'), 'kept');
    });
  });
}

describeHome('an install from a git URL', {}, define, { skip: SKIP });
