// Lets a sandbox call an API with a key that it never holds: the gateway adds it on the way out.
import { Sandbox } from '@vercel/sandbox';

const [url] = process.argv.slice(2);
const key = process.env.API_KEY;
if (!url?.startsWith('https://') || !key) {
  console.error('usage: API_KEY=KEY node brokered-key.mjs https://HOST/PATH');
  process.exit(2);
}
const { hostname, pathname } = new URL(url);

const sandbox = await Sandbox.create({
  networkPolicy: {
    allow: {
      [hostname]: [
        {
          match: { method: ['GET'], path: { exact: pathname } },
          transform: [{ headers: { authorization: `Bearer ${key}` } }],
        },
        // The key can do more than this job needs, so all other requests end at the gateway.
        { response: { statusCode: 403 } },
      ],
    },
  },
  persistent: false,
});
try {
  // Any program in the sandbox would do. It needs no key, proxy or certificate.
  const { exitCode } = await sandbox.runCommand({
    cmd: 'curl',
    args: ['--silent', '--show-error', '--fail-with-body', '--globoff', url],
    stdout: process.stdout,
    stderr: process.stderr,
  });
  process.exitCode = exitCode;
} finally {
  await sandbox.delete();
}
