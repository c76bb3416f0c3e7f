// Only the first three lines differ from a program written for Vercel.
import * as sdk from '@vercel/sandbox';
import { install } from 'sandlot';
install(sdk);

import { Sandbox } from '@vercel/sandbox';

async function main(name) {
  const box = await Sandbox.getOrCreate({ name, tags: { bundle: name } });
  await box.writeFiles([{ path: 'note', content: 'bundled' }]);
  await box.stop();
  const found = await Sandbox.get({ name });
  const done = await found.runCommand('cat', ['note']);
  const { sandboxes } = await Sandbox.list({ tags: { bundle: name } });
  console.log(await done.stdout(), sandboxes.length);
  await found.delete({ deleteOrphanSnapshots: true });
}

main(process.argv[2]);
