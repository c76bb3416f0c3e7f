// Serves a page from a sandbox at a URL of its own, and changes it while a browser has it open.
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Sandbox } from '@vercel/sandbox';

const PORT = 3000;

// This page keeps itself up to date. With a dev server such as Vite, hot reloading does that.
const page = `<!doctype html>
<meta charset="utf-8">
<title>Preview</title>
<script>
  setInterval(async () => {
    const response = await fetch('body.html', { cache: 'no-store' });
    if (response.ok) document.body.innerHTML = await response.text();
  }, 500);
</script>`;

/** @param {string} url */
async function waitUntilServed(url) {
  // Until the server listens, the answer is 502.
  for (let tries = 0; tries < 600; tries++) {
    if ((await fetch(url, { method: 'HEAD' })).ok) return;
    await sleep(200);
  }
  throw new Error(`Nothing is served at ${url}`);
}

// A published port needs no network policy of its own: that is for connections going out.
const sandbox = await Sandbox.create({
  ports: [PORT],
  networkPolicy: 'deny-all',
  timeout: 30 * 60_000,
  persistent: false,
});
try {
  await sandbox.writeFiles([
    { path: 'site/index.html', content: page },
    { path: 'site/body.html', content: '<h1>Hello from a sandbox</h1>' },
  ]);
  const args = ['-m', 'http.server', `${PORT}`];
  await sandbox.runCommand({ cmd: 'python3', args, cwd: 'site', detached: true });
  const url = sandbox.domain(PORT);
  await waitUntilServed(url);
  console.log(`Open ${url}`);
  console.log('Type a line of HTML to replace the page. Ctrl-D ends the preview.');

  // You stand for the agent that edits the site.
  for await (const line of createInterface({ input: process.stdin, output: process.stdout })) {
    await sandbox.writeFiles([{ path: 'site/body.html', content: line }]);
  }
} finally {
  await sandbox.delete();
}
