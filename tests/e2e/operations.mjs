// The operations of docs/openapi.json, its schemas, and a valid request for each operation.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import Ajv from 'ajv/dist/2020.js';
import { tar } from './wire.mjs';

export const SPEC = JSON.parse(readFileSync(new URL('../../docs/openapi.json', import.meta.url)));

const ajv = new Ajv({ allErrors: true, allowUnionTypes: true, keywords: ['components'] });

export const resolve = (node) =>
  node.$ref
    ?.split('/')
    .slice(1)
    .reduce((parent, key) => parent[key], SPEC) ?? node;

/** `need` is the least kind of token that may call it, if it needs one. */
export const OPERATIONS = Object.entries(SPEC.paths).flatMap(
  ([path, { parameters: shared = [], ...methods }]) =>
    Object.entries(methods).map(([method, operation]) => ({
      ...operation,
      id: operation.operationId,
      method: method.toUpperCase(),
      path,
      need: operation.security[0]?.token[0],
      parameters: [...shared, ...(operation.parameters ?? [])].map(resolve),
    })),
);

const validators = new Map();

export function assertValid(schema, value) {
  if (!validators.has(schema)) {
    validators.set(schema, ajv.compile({ ...schema, components: SPEC.components }));
  }
  const validate = validators.get(schema);
  assert.ok(validate(value), `${JSON.stringify(validate.errors)} in ${JSON.stringify(value)}`);
}

const BODIES = {
  updateSandbox: { tags: { changed: 'yes' } },
  extendSession: { duration: 1000 },
  setNetworkPolicy: { mode: 'deny-all' },
  runCommand: { command: 'touch', args: ['made'] },
  writeStdin: { data: 'eAo=' },
  writeFiles: tar({ name: 'made' }),
  readFile: { path: '/etc/passwd' },
  makeFolder: { path: 'made.d' },
  answerApproval: { approved: true },
  forkDrive: { name: 'forked' },
  forkDriveV2: { name: 'forked-v2' },
  pullImage: { reference: 'registry.test/made' },
  createTeam: { name: 'made' },
  createProject: { name: 'made' },
  updateProject: { maxSandboxes: 100 },
  setSecret: { value: 'made', domains: ['made.test'] },
  createNetwork: { name: 'made' },
  updateNetwork: { ranges: ['203.0.113.0/24'] },
};

/**
 * Calls an operation on the objects that `scene` names:
 * `{ box, command, snapshotId, drive, team, project, tokenId, approvalId }`.
 * A JSON body is checked against the operation's schema first.
 */
export function callOperation(client, operation, scene, options = {}) {
  const { body = BODIES[operation.id], headers } = options;
  const { box, command, snapshotId, drive, team, project, tokenId } = scene;
  const query = { ...(operation.id === 'getSnapshotTree' && { snapshotId }), ...options.query };
  const names = { teams: team, projects: project, drives: drive, secrets: 'made', networks: 'made' };
  const name = names[operation.path.match(/(\w+)\/\{name\}/)?.[1]] ?? box.name;
  const ids = { sessionId: box.session.id, commandId: command.id, snapshotId, tokenId };
  const values = { name, file: 'index.html', approvalId: scene.approvalId, ...ids };
  const path = operation.path.replace(/\{(\w+)\}/g, (_, key) => values[key]);
  const isTar = Buffer.isBuffer(body);
  if (body && !isTar) assertValid(operation.requestBody.content['application/json'].schema, body);
  return client.api(operation.method, `${path}?${new URLSearchParams(query)}`, body, {
    headers: { 'content-type': isTar ? 'application/x-tar' : 'application/json', ...headers },
  });
}
