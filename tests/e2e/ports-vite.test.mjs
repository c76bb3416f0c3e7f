// A real Vite dev server in a guest, as a browser would use it.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { ROOT } from '../clients/harness.mjs';
import { accepted, describeHome, launch } from './harness.mjs';
import { openSocket, urlsOf, visit } from './visitor.mjs';
import { tar } from './wire.mjs';

const BINARIES = ['@esbuild/linux-x64', '@rollup/rollup-linux-x64-gnu'];
const main = (word) => ({
  name: 'app/main.ts',
  data: `const word: string = '${word}';
  document.title = word; import.meta.hot.accept();`,
});

function withDependencies(name) {
  const manifest = JSON.parse(readFileSync(join(ROOT, 'node_modules', name, 'package.json')));
  return [name, ...Object.keys(manifest.dependencies ?? {}).flatMap(withDependencies)];
}

describeHome('Vite behind a published port', {}, (home) => {
  it('serves its modules, and reloads them over its WebSocket', async () => {
    const box = await home.create({ ports: [5173] });
    const folders = new Set([...withDependencies('vite'), ...BINARIES]);
    const paths = [...folders].map((name) => `node_modules/${name}`);
    accepted(await box.write((await launch(['tar', '-cC', ROOT, ...paths]).done).bytes));
    const page = { name: 'app/index.html', data: '<script type="module" src="/main.ts"></script>' };
    accepted(await box.write(tar(page, main('before'))));
    await (await box.start(['node', 'node_modules/vite/bin/vite.js', 'app'])).untilSaid(/ready in/);

    const { 5173: url } = await urlsOf(box);
    assert.match((await visit(url)).text, /\/@vite\/client/);
    assert.match((await visit(`${url}/main.ts`)).text, /const word = "before"/);
    const [, token] = (await visit(`${url}/@vite/client`)).text.match(/wsToken = "(.+?)"/);
    const socket = await openSocket(`${url}/?token=${token}`, ['vite-hmr'], { origin: url });
    assert.equal(JSON.parse(await socket.next()).type, 'connected');

    accepted(await box.write(tar(main('after'))));
    const { type, updates } = JSON.parse(await socket.next());
    assert.deepEqual([type, updates[0].path], ['update', '/main.ts']);
    const updated = await visit(`${url}/main.ts?t=${updates[0].timestamp}`);
    assert.match(updated.text, /const word = "after"/);
    socket.terminate();
  });
});
