// Gives a model a shell in a sandbox, as an AI SDK tool that runs only after a person's yes.
import { createInterface } from 'node:readline/promises';
import { Sandbox } from '@vercel/sandbox';
import { generateText, tool } from 'ai';
import { z } from 'zod';

const [model, task] = process.argv.slice(2);
if (!model || !task || !process.env.AI_GATEWAY_API_KEY) {
  console.error('usage: AI_GATEWAY_API_KEY=KEY node approve-commands.mjs PROVIDER/MODEL TASK');
  process.exit(2);
}

const sandbox = await Sandbox.create({
  networkPolicy: 'deny-all',
  timeout: 30 * 60_000,
  persistent: false,
});

const shell = tool({
  description: 'Runs a bash command in a Linux sandbox that has no network. Files stay.',
  inputSchema: z.object({ command: z.string() }),
  // Or a function of the input, to ask only about some commands.
  needsApproval: true,
  async execute({ command }, { abortSignal }) {
    const limits = { timeoutMs: 120_000, signal: abortSignal };
    const run = await sandbox.runCommand('bash', ['-c', command], limits);
    return { exitCode: run.exitCode, output: (await run.output('both')).slice(-10_000) };
  },
});

// Ctrl-C and Ctrl-D close the terminal, which ends the conversation.
const terminal = createInterface({ input: process.stdin, output: process.stdout });
const conversation = new AbortController();
const { signal } = conversation;
terminal.on('close', () => conversation.abort());

/**
 * @param {{ approvalId: string, toolCall: { input: unknown } }} request
 * @returns {Promise<import('ai').ToolApprovalResponse>}
 */
async function ask({ approvalId, toolCall }) {
  // As JSON, so that a newline or an escape sequence cannot hide part of the command.
  const question = `Run ${JSON.stringify(toolCall.input)}? [y/N] `;
  const answer = await terminal.question(question, { signal });
  return { type: 'tool-approval-response', approvalId, approved: /^y(es)?$/i.test(answer) };
}

/** @type {import('ai').ModelMessage[]} */
const messages = [{ role: 'user', content: task }];
try {
  // Each call runs what was approved, and returns when the model wants more or has finished.
  for (;;) {
    const reply = await generateText({ model, tools: { shell }, messages, abortSignal: signal });
    messages.push(...reply.response.messages);
    if (reply.text) console.log(reply.text);

    const answers = [];
    for (const part of reply.content) {
      if (part.type === 'tool-approval-request') answers.push(await ask(part));
    }
    if (answers.length === 0) break;
    messages.push({ role: 'tool', content: answers });
  }
} catch (error) {
  if (!signal.aborted) throw error;
  console.error('\nCancelled');
  process.exitCode = 1;
} finally {
  terminal.close();
  await sandbox.delete();
}
