// What makes a home a cluster of one node. A test file's homes share a PostgreSQL and an S3 store.
import * as fs from 'node:fs';
import { Postgres, Seaweed } from '../cluster/servers.mjs';

let servers;

async function serveUntilExit(server) {
  process.on('exit', () => {
    server.child?.kill('SIGKILL');
    fs.rmSync(server.dir, { recursive: true, force: true, maxRetries: 10 });
  });
  await server.open();
  server.child.unref();
  return server;
}

export async function loneNodeVariables() {
  servers ??= (async () => [
    await serveUntilExit(new Postgres()),
    await serveUntilExit(new Seaweed()),
  ])();
  const [database, s3] = await servers;
  return {
    ...s3.env,
    SANDLOT_DATABASE: await database.createDatabase(),
    SANDLOT_OBJECT_STORE: s3.url(),
    SANDLOT_NODE_LISTEN: '127.0.0.1:0',
  };
}

export async function runOnPostgres(url, script) {
  const [database] = await servers;
  return database.sql(script, url);
}
