// Sets a task up once, tries three solutions in forks of it, and keeps only the best fork.
import { Sandbox } from '@vercel/sandbox';

// The task: a script that turns each title into a slug. The answers stay out of the sandboxes.
const titles = ['Hello', 'Hello World', 'Ready, Set, Go!', '  Far   apart  '];
const slugs = ['hello', 'hello-world', 'ready-set-go', 'far-apart'];

// These stand for three answers from a model.
const solutions = [
  `tr 'A-Z ' 'a-z-'`,
  `tr A-Z a-z | sed -E 's/[^a-z0-9]+/-/g; s/^-|-$//g'`,
  `tr A-Z a-z | tr -d ',!' | tr ' ' -`,
];

/**
 * Returns how many titles the solution gets right.
 * @param {Sandbox} fork
 * @param {string} solution
 */
async function score(fork, solution) {
  await fork.writeFiles([{ path: 'slug.sh', content: `${solution}\n` }]);
  const run = await fork.runCommand('sh', ['-c', 'sh slug.sh <titles.txt'], { timeoutMs: 60_000 });
  const lines = (await run.stdout()).split('\n');
  return slugs.filter((slug, i) => lines[i] === slug).length;
}

const base = await Sandbox.create({ networkPolicy: 'deny-all' });
/** @type {Sandbox[]} */
const forks = [];
/** @type {Sandbox | undefined} */
let kept;
try {
  // Slow set-up, such as a clone and an install, belongs here: a fork copies no data.
  await base.writeFiles([{ path: 'titles.txt', content: `${titles.join('\n')}\n` }]);
  // Forks start from the snapshot that a stop takes.
  await base.stop();
  while (forks.length < solutions.length) {
    forks.push(await Sandbox.fork({ sourceSandbox: base.name }));
  }

  const scores = await Promise.all(forks.map((fork, i) => score(fork, solutions[i])));
  scores.forEach((right, i) => console.log(`Attempt ${i + 1}: ${right} of ${slugs.length}`));

  const best = forks[scores.indexOf(Math.max(...scores))];
  await best.stop();
  kept = best;
  console.log(`Kept ${kept.name}`);
  console.log(`  sandlot exec ${kept.name} -- cat slug.sh`);
  console.log(`  sandlot rm ${kept.name}`);
} finally {
  for (const sandbox of [...forks, base]) {
    if (sandbox !== kept) await sandbox.delete({ deleteOrphanSnapshots: true });
  }
}
