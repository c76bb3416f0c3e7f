// Outlasts the 5 minutes after which undici gives up on headers, and by default on a body.
import { Sandbox } from '@vercel/sandbox';

const box = await Sandbox.create({ timeout: 600_000, persistent: false });
const options = { cmd: 'sh', args: ['-c', 'sleep 420; echo awake; exit 5'] };
const detached = await box.runCommand({ ...options, detached: true });
const [waited, polled, logs] = await Promise.all([
  box.runCommand(options),
  detached.wait(),
  detached.stdout(),
]);
console.log(JSON.stringify([waited.exitCode, await waited.stdout(), polled.exitCode, logs]));
await box.delete();
