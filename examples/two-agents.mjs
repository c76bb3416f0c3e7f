// Two agents work in one sandbox as two Linux users, with private homes and one shared folder.
import { Sandbox } from '@vercel/sandbox';

/**
 * Runs a script as an agent, and shows what came of it.
 * @param {import('@vercel/sandbox').SandboxUser} agent
 * @param {string} script
 */
async function act(agent, script) {
  const run = await agent.runCommand('sh', ['-c', script]);
  process.stdout.write(`${agent.username}$ ${script}\n${await run.output('both')}`);
}

const sandbox = await Sandbox.create({ networkPolicy: 'deny-all', persistent: false });
try {
  // Neither has sudo. The default user has, so run no agent's command on `sandbox` itself.
  const writer = await sandbox.createUser('writer');
  const reviewer = await sandbox.createUser('reviewer');
  const { sharedDir } = await sandbox.createGroup('team');
  await writer.addToGroup('team');
  await reviewer.addToGroup('team');

  // A command starts in its user's home.
  await act(writer, 'echo "Unsure of the ending" >notes');
  await act(reviewer, 'echo "Be strict" >notes');

  await act(writer, `echo "Once upon a time" >${sharedDir}/draft`);
  await act(reviewer, `echo "Too short: $(wc -w <${sharedDir}/draft) words" >${sharedDir}/review`);
  await act(writer, `cat ${sharedDir}/review`);

  // Both are denied.
  await act(writer, `cat ${reviewer.homeDir}/notes`);
  await act(reviewer, `cat ${writer.homeDir}/notes`);
} finally {
  await sandbox.delete();
}
