// Publishes a port, and prints what comes through it. A bundle adds install(sdk) before this.
import { Sandbox } from '@vercel/sandbox';

async function main() {
  const sandbox = await Sandbox.get({ name: process.argv[2] });
  await sandbox.update({ ports: [3000, 3001, 4000] });
  const response = await fetch(`${sandbox.domain(3000)}/echo`, { method: 'POST', body: 'hello' });
  console.log(
    sandbox.domain(3000),
    await response.text(),
    (await fetch(sandbox.domain(4000))).status,
  );
}

main();
