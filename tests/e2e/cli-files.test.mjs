// sandlot cp, and --copy.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { before, it } from 'node:test';
import { assertRefused, describeHome, succeeded, until } from './harness.mjs';

const DESCRIBE = `find . -mindepth 1 -printf '%p %y %m %l\\n' | LC_ALL=C sort
  find . -type f -exec sha256sum {} + | LC_ALL=C sort`;

describeHome('sandlot cp', {}, (home) => {
  let box;
  const local = (path) => join(home.dir, path);
  const cp = async (...args) => succeeded(await home.cli(['cp', ...args]));
  const shell = async (script) => succeeded(await home.shell(`umask 022; set -e; ${script}`));
  function put(files) {
    for (const [path, content] of Object.entries(files)) {
      fs.mkdirSync(dirname(local(path)), { recursive: true });
      fs.writeFileSync(local(path), content);
    }
  }
  before(async () => {
    box = await home.create({ name: 'box' });
  });

  it('takes a folder in, across and out unchanged', async () => {
    put({ 'tree/big': randomBytes(3 << 20), [`tree/é 😀/${'n'.repeat(200)}`]: '', 'tree/x': 'x' });
    await shell('cd tree; mkdir empty; ln -s /no/where link; chmod -R go=rX .; chmod 700 x');
    const original = await shell(`cd tree; ${DESCRIBE}`);
    assert.deepEqual(await home.json('cp', 'tree', 'box:'), { files: 4, bytes: (3 << 20) + 1 });
    assert.equal(await box.sh(`cd tree; ${DESCRIBE}`), original);

    const other = await home.create({ name: 'other' });
    await shell('mkdir scratch; TMPDIR=scratch sandlot cp box:tree other:/tmp; rmdir scratch');
    await shell('sandlot cp other:/tmp/tree back');
    assert.equal(await shell(`cd back; ${DESCRIBE}`), original);
    await other.remove();
  });

  it('places things as cp -r does', async () => {
    put({ 'src/a': 'a' });
    const copies = 'src/a r/new/,src/a r/named,src r/dir,src r/dir,src/. r/new,src/a r/dir/src';
    const expected = 'r/dir/a r/dir/src/a r/named r/new/a';
    const list = 'echo $(find r -type f | sort)';
    for (const copy of copies.split(',')) await cp(...copy.replace(' ', ' box:').split(' '));
    assert.equal(await box.sh(list), expected);
    await cp('src', 'box:');
    for (const copy of copies.split(',')) await cp(...`box:${copy}`.split(' '));
    assert.equal(await shell(list), expected);
    await cp('src/a', 'box:/tmp/é \n/');
    assert.equal(await box.sh('cat /tmp/é*/a'), 'a');
  });

  it('follows no link on the way out, and drops setuid', async () => {
    put({ 'safe/file': 'kept' });
    await box.sh(`mkdir one; ln -s ${local('safe')} one/door; touch one/tool; chmod 4755 one/tool
      mkdir -p two/door; echo changed >two/door/file`);
    await cp('box:one', 'out');
    assert.equal(fs.statSync(local('out/tool')).mode & 0o7100, 0o100);
    assertRefused(await home.cli(['cp', 'box:two/.', 'out']), 1, /door is a file or a link here/);
    assert.equal(fs.readFileSync(local('safe/file'), 'utf8'), 'kept');
  });

  it('leaves no part of a file when it is interrupted', async () => {
    await box.sh('truncate -s 50G huge');
    put({ 'partial/huge': 'old' });
    const { child, done } = home.spawn(['cp', 'box:huge', 'partial']);
    await until('the copy has begun', () => fs.readdirSync(local('partial')).length > 1);
    child.kill('SIGINT');
    assert.equal((await done).status, 130);
    assert.equal(await shell('ls -A partial; cat partial/huge'), 'huge\nold');
    await box.sh('rm huge');
  });

  it('says why it cannot copy', async () => {
    put({ large: Buffer.alloc(32 << 20) });
    const cases = [
      [['large', 'box:/etc/'], 1, /Permission denied/],
      [['missing', 'box:'], 1, /missing: No such file/],
      [['box:missing', '.'], 1, /missing: No such file/],
      [['box:/etc/hostname', 'no/such/folder'], 1, /no\/such: No such file/],
      [['large', 'nobody:'], 1, /no sandbox named "nobody"/],
      [['large', './a:b'], 2, /NAME:PATH/],
    ];
    for (const [args, status, message] of cases)
      assertRefused(await home.cli(['cp', ...args]), status, message);
  });

  it('runs in a copy that has just what git lists', async () => {
    const names = `a.log keep.log top a/top build/x build/keep.log a/build doc/a.pdf doc/x/y/b.pdf
      a/doc/c.pdf cache/x cache/y/z cache/wanted a/b/deep/x deep/x a/deeper/x #hash !bang t1 t22 tz
      a/own a/b/own a/b.log a/b/c.tmp c.tmp own private a/global a/ab/z a/axb/z star* starx`;
    put(Object.fromEntries(names.split(/\s+/).map((name) => [`repo/${name}`, ''])));
    put({
      'repo/space ': '',
      'repo/.gitignore': `\ufeff*.log\n!keep.log\n/top\r\nbuild/  \ndoc/**/*.pdf\ncache/**
!cache/wanted\n**/deep/x\n#hash\n\\!bang\nt[!a-z]\nspace\\ \nstar\\*\na/a**b/z\n/\n!\n`,
      'repo/a/.gitignore': '/own\n!b.log\n*.tmp',
      'ignored-everywhere': 'global\n',
      '.gitconfig': '[core]\n\texcludesFile = ~/ignored-everywhere\n',
    });
    await shell('cd repo; git init -q; echo private >.git/info/exclude; ln -s a build2');
    const find = 'find . ! -type d -printf "%P\\n" | LC_ALL=C sort';
    const git = 'git ls-files -co --exclude-standard | LC_ALL=C sort';

    await cp('--gitignore', 'repo/a', 'box:part');
    assert.equal(await box.sh(`cd part; ${find}`), await shell(`cd repo/a; ${git}`));
    const copied = await home.cli(['run', '--copy', '.', '--', '/bin/sh', '-c', find], {
      cwd: local('repo'),
      env: { PATH: '/nonexistent' },
    });
    const fresh = (await box.sh('ls -A /etc/skel')).split('\n');
    const arrived = succeeded(copied).split('\n');
    assert.equal(
      arrived.filter((name) => !fresh.includes(name)).join('\n'),
      await shell(`cd repo; ${git}`),
    );
    assertRefused(await home.cli(['create', '--copy', 'repo/top']), 2, /needs a folder/);
    assert.deepEqual(await home.names(), ['box']);
  });
});
