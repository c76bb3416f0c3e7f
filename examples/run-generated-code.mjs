// Runs code that a model wrote, with no network, and fetches the file that it makes.
import { Sandbox } from '@vercel/sandbox';

const data = 'month,sales\nJan,120\nFeb,180\nMar,260\n';

// Stands for a model's answer to "draw sales.csv as chart.svg".
const code = `
import csv

rows = list(csv.DictReader(open("sales.csv")))
with open("chart.svg", "w") as chart:
    chart.write('<svg xmlns="http://www.w3.org/2000/svg" width="320" height="90">')
    for i, row in enumerate(rows):
        chart.write(f'<text y="{30 * i + 16}">{row["month"]}</text>')
        chart.write(f'<rect x="40" y="{30 * i}" width="{row["sales"]}" height="20"/>')
    chart.write("</svg>")
print(f"Drew {len(rows)} bars")
`;

const sandbox = await Sandbox.create({ networkPolicy: 'deny-all', persistent: false });
try {
  await sandbox.writeFiles([
    { path: 'sales.csv', content: data },
    { path: 'main.py', content: code },
  ]);
  const { exitCode } = await sandbox.runCommand({
    cmd: 'python3',
    args: ['main.py'],
    timeoutMs: 120_000,
    stdout: process.stdout,
    stderr: process.stderr,
  });
  if (exitCode !== 0) throw new Error(`The code failed with status ${exitCode}`);

  const saved = await sandbox.downloadFile({ path: 'chart.svg' }, { path: 'chart.svg' });
  if (!saved) throw new Error('The code made no chart.svg');
  console.log(`Saved ${saved}`);
} finally {
  await sandbox.delete();
}
