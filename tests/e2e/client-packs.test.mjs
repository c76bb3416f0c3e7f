// What scripts/pack-clients.sh packs, installed far from the checkout, and used as its README says.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { before, it } from 'node:test';
import { PYTHON, ROOT } from '../clients/harness.mjs';
import { SDKS, describeHome, launch, needs, succeeded } from './harness.mjs';

const read = (...path) => fs.readFileSync(join(...path), 'utf8');
const filesIn = (dir) =>
  fs.readdirSync(dir, { recursive: true }).filter((name) => fs.statSync(join(dir, name)).isFile());
const codeIn = (readme, language) =>
  readme.match(RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'ms'))[1];
const LICENSE = read(ROOT, 'LICENSE');
const MODULES = ['sandlot/__init__.py', 'sandlot/proxy.py', 'sandlot/py.typed'];

describeHome('the packed clients', {}, (home) => {
  let version, tarball, wheel, sdist;

  /** Runs a program that has only the two variables, and no glue but what is installed. */
  async function run(cwd, ...argv) {
    const env = { PATH: process.env.PATH, HOME: home.dir };
    Object.assign(env, { SANDLOT_URL: home.url, VERCEL_OIDC_TOKEN: home.token });
    return succeeded(await launch(argv, { cwd, env }).done);
  }
  const list = async (archive) => (await run(home.dir, 'tar', '-tf', archive)).split('\n').sort();
  const newFolder = () => fs.mkdtempSync(join(home.dir, 'project-'));

  /** Asserts that the program runs `uname -s` in a new sandbox of this home, and deletes that. */
  async function assertRunsSandbox(cwd, ...argv) {
    const commands = async () => succeeded(await home.cli(['audit'])).split('uname').length;
    const earlier = await commands();
    assert.equal(await run(cwd, ...argv), 'Linux');
    assert.deepEqual([await commands(), await home.names()], [earlier + 1, []]);
  }

  before(async () => {
    [version] = succeeded(await home.cli(['--version'])).match(/\d+\.\d+\.\d+/);
    const script = join(ROOT, 'scripts/pack-clients.sh');
    const options = { env: { SANDLOT_TEST_PYTHON: PYTHON } };
    const paths = succeeded(await home.launch([script, 'the packs'], options).done);
    [tarball, wheel, sdist] = paths.split('\n');
  });

  it("have the program's version, and are where they were asked for", () => {
    const paths = ['.tgz', '-py3-none-any.whl', '.tar.gz'].map((ending) =>
      join(home.dir, 'the packs', `sandlot-${version}${ending}`),
    );
    assert.deepEqual([tarball, wheel, sdist], paths);
  });

  it('have all of their files, and no others', async () => {
    const node = fs.readdirSync(join(ROOT, 'clients/node'));
    assert.deepEqual(await list(tarball), node.map((name) => `package/${name}`).sort());
    const python = ['LICENSE', 'PKG-INFO', 'README.md', 'pyproject.toml', ...MODULES];
    assert.deepEqual(await list(sdist), python.map((name) => `sandlot-${version}/${name}`));
  });

  /** Makes a project that has the package and the SDK. Returns its folder. */
  async function installForNode(sdk, source) {
    const project = newFolder();
    fs.writeFileSync(join(project, 'package.json'), '{}');
    const flags = ['--offline', '--install-links', '--no-audit', '--no-update-notifier'];
    await run(project, 'npm', 'install', ...flags, source);
    const link = join(project, 'node_modules/@vercel/sandbox');
    fs.mkdirSync(dirname(link));
    fs.symlinkSync(join(ROOT, 'node_modules', sdk.package), link);

    const installed = join(project, 'node_modules/sandlot');
    assert.equal(fs.realpathSync(installed), installed);
    assert.equal(read(installed, 'LICENSE'), LICENSE);
    fs.writeFileSync(join(project, 'readme.mjs'), codeIn(read(installed, 'README.md'), 'js'));
    return project;
  }

  for (const sdk of SDKS) {
    it(`for npm run a sandbox with ${sdk.label}`, needs(sdk.node), async () => {
      const project = await installForNode(sdk, tarball);
      await assertRunsSandbox(project, sdk.node, 'readme.mjs');

      const unchanged = read(project, 'readme.mjs').replace(/^.*\binstall\b.*\n/gm, '');
      fs.writeFileSync(join(project, 'unchanged.mjs'), unchanged);
      await assertRunsSandbox(project, sdk.node, '--require', 'sandlot/preload', 'unchanged.mjs');
    });
  }

  /** Installs the package in a new venv, and runs the program of its README there. */
  async function assertWorksForPython(source) {
    const venv = newFolder();
    const python = join(venv, 'bin/python');
    const where = ['-c', 'import sysconfig; print(sysconfig.get_path("purelib"))'];
    await run(venv, PYTHON, '-m', 'venv', '--without-pip', venv);
    const packages = await run(venv, python, ...where);
    // With no network, the SDK, pip and the build backend come from the tests' own venv.
    fs.writeFileSync(join(packages, 'tools.pth'), await run(venv, PYTHON, ...where));
    const offline = ['--no-index', '--no-build-isolation', '--disable-pip-version-check'];
    await run(venv, python, '-m', 'pip', 'install', ...offline, '--no-compile', source);

    const info = `sandlot-${version}.dist-info`;
    const others = filesIn(packages).filter((name) => !name.startsWith(info));
    assert.deepEqual(others.sort(), [...MODULES, 'tools.pth']);
    assert.equal(read(packages, info, 'licenses/LICENSE'), LICENSE);
    const metadata = read(packages, info, 'METADATA');
    assert.match(metadata, /^License-Expression: Apache-2\.0$/m);
    assert.match(metadata, /^Description-Content-Type: text\/markdown$/m);
    assert.doesNotMatch(metadata, /^Requires-Dist:/m);
    await assertRunsSandbox(venv, python, '-I', '-c', codeIn(metadata, 'python'));
  }

  it('for pip run a sandbox, from the wheel', () => assertWorksForPython(wheel));
  it('for pip run a sandbox, from the source archive', () => assertWorksForPython(sdist));

  it("can be made from the home's copy, which has the same files", () => {
    const [ours, theirs] = [ROOT, home.state].map((dir) => join(dir, 'clients'));
    const names = filesIn(ours).filter((name) => basename(dirname(name)) !== '__pycache__');
    assert.deepEqual(filesIn(theirs).sort(), names.sort());
    for (const name of names) assert.equal(read(theirs, name), read(ours, name), name);
  });
});
