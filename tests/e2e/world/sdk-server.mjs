// Makes calls to @vercel/sandbox for a test, whose own Node may be too old for it: see sdk.mjs.
import { createInterface } from 'node:readline';
import { inspect } from 'node:util';

const { Sandbox } = await import(process.argv[2]);
const sandboxes = new Map();

const functions = {
  async create(params) {
    const sandbox = await Sandbox.create({ timeout: 3_600_000, ...params });
    sandboxes.set(sandbox.name, sandbox);
    return sandbox.name;
  },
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
