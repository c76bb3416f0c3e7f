// Drives `sandlot mcp`: with the official client, or line by line for what that would never send.
import assert from 'node:assert/strict';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { PATIENCE_MS, until } from './harness.mjs';

class Agent {
  /** The whole result of a tool. */
  attempt(name, args = {}, options = {}) {
    const request = { name, arguments: args };
    return this.client.callTool(request, undefined, { timeout: PATIENCE_MS, ...options });
  }

  /** A call that must succeed. The client checks its result against the tool's schema. */
  async call(name, args, options) {
    const { isError, content, structuredContent } = await this.attempt(name, args, options);
    assert.ok(!isError, content[0].text);
    assert.deepEqual(JSON.parse(content[0].text), structuredContent);
    return structuredContent;
  }

  /** A call that must fail as a tool does. Returns what the model is told. */
  async refused(name, args, message) {
    const { isError, content } = await this.attempt(name, args);
    assert.equal(isError, true, content[0].text);
    assert.match(content[0].text, message);
    return content[0].text;
  }

  async create(args) {
    return (await this.call('create_sandbox', args)).sandbox;
  }

  run(sandbox, command, args, options) {
    return this.call('run_command', { sandbox, command, ...args }, options);
  }

  /** Runs a script that must succeed, and returns its trimmed output. */
  async sh(sandbox, command, args) {
    const { exitCode, stdout, stderr } = await this.run(sandbox, command, args);
    assert.equal(exitCode, 0, stderr);
    return stdout.trim();
  }

  /** Closes as the client does, and returns stderr once the server and its janitor have ended. */
  async close() {
    await this.client.close();
    const stderr = await this.stderr;
    assert.deepEqual(this.faults, []);
    return stderr;
  }
}

/** With `onQuestion`, the client offers elicitation. */
export async function startAgent(home, flags = [], onQuestion) {
  const [command, ...args] = [...home.launcher, home.binary, 'mcp', ...flags];
  const transport = new StdioClientTransport({ command, args, env: home.env, stderr: 'pipe' });
  const capabilities = onQuestion ? { elicitation: {} } : {};
  const client = new Client({ name: 'test-agent', version: '1' }, { capabilities });
  if (onQuestion) client.setRequestHandler(ElicitRequestSchema, onQuestion);
  const agent = Object.assign(new Agent(), { client, stderr: text(transport.stderr), faults: [] });
  // Progress may cross a cancellation, or be handled after the result that it came before.
  client.onerror = ({ message }) => /unknown token/.test(message) || agent.faults.push(message);
  await client.connect(transport, { timeout: PATIENCE_MS });
  const { tools } = await client.listTools();
  return Object.assign(agent, { tools, pid: transport.pid });
}

/** `next` gives the next line of stdout, which must be JSON. */
export function startRaw(home, flags = []) {
  const server = home.spawn(['mcp', ...flags], { stdin: 'pipe' });
  const lines = [];
  createInterface(server.child.stdout).on('line', (line) => lines.push(line));
  const write = (line) => server.child.stdin.write(`${line}\n`);
  const next = async () => JSON.parse(await until('the server sends a line', () => lines.shift()));
  const send = (message) => write(JSON.stringify({ jsonrpc: '2.0', ...message }));
  const request = (method, params) => {
    send({ id: 'r', method, params });
    return next();
  };
  const initialize = (protocolVersion = '2025-11-25', capabilities = {}) =>
    request('initialize', { protocolVersion, capabilities, clientInfo: { name: 'raw' } });
  const call = async (name, args) =>
    (await request('tools/call', { name, arguments: args })).result.structuredContent;
  const close = () => {
    server.child.stdin.end();
    return server.done;
  };
  return { ...server, lines, write, next, send, request, initialize, call, close };
}
