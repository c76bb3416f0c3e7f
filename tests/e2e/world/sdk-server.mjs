// Makes calls to @vercel/sandbox for a test, whose own Node may be too old for it: see sdk.mjs.
import { createInterface } from 'node:readline';
import { inspect } from 'node:util';

const { Drive, Sandbox } = await import(process.argv[2]);
const sandboxes = new Map();

function remember(sandbox) {
  sandboxes.set(sandbox.name, sandbox);
  return sandbox.name;
}

const functions = {
  async create(params, { drives = {}, frozen = {} }) {
    for (const [path, name] of Object.entries({ ...drives, ...frozen })) {
      const drive = await Drive.getOrCreate({ name });
      (params.mounts ??= {})[path] = path in frozen ? drive.snapshot() : drive;
    }
    return remember(await Sandbox.create({ timeout: 3_600_000, ...params }));
  },
  fork: async (name) => remember(await Sandbox.fork({ sourceSandbox: name })),
  write: (name, path, base64) =>
    sandboxes.get(name).writeFiles([{ path, content: Buffer.from(base64, 'base64') }]),
  read: async (name, path) =>
    (await sandboxes.get(name).readFileToBuffer({ path })).toString('base64'),
  async run(name, params) {
    const done = await sandboxes.get(name).runCommand(params);
    return { status: done.exitCode, stdout: await done.stdout(), stderr: await done.stderr() };
  },
  call: (name, method, ...args) => sandboxes.get(name)[method](...args),
  fetched: async (name, property) => (await Sandbox.get({ name, resume: false }))[property],
};

createInterface({ input: process.stdin }).on('line', async (line) => {
  const [number, name, ...args] = JSON.parse(line);
  const reply = await functions[name](...args).then(
    (value) => ({ value }),
    (error) => ({
      error: error.response ? `${error.response.status} ${error.text}` : inspect(error),
    }),
  );
  console.log(JSON.stringify({ number, ...reply }));
});
