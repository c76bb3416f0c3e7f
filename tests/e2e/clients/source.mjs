// Creates a sandbox from a source, and prints one of its files, or why it failed.
import { Sandbox } from '@vercel/sandbox';

const [source, path] = process.argv.slice(2);
try {
  const sandbox = await Sandbox.create({ source: JSON.parse(source) });
  console.log(`${await sandbox.readFileToBuffer({ path })}`);
  await sandbox.delete();
} catch (error) {
  console.log(error.response.status, error.json.error.message);
}
