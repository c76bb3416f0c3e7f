// For `node --import`: makes "mock/shell" name the AI SDK's mock model. It asks for the commands in
// its task, a JSON array of rounds, and then says what it was told of each.
import { MockLanguageModelV3, MockProviderV3 } from 'ai/test';

async function doGenerate({ prompt }) {
  const from = (role) => prompt.filter((message) => message.role === role);
  const round = from('assistant').length;
  const commands = JSON.parse(from('user')[0].content[0].text)[round];
  const calls = commands?.map((command, i) => ({
    type: 'tool-call',
    toolCallId: `call-${round}-${i}`,
    toolName: 'shell',
    input: JSON.stringify({ command }),
  }));
  const results = from('tool').flatMap(({ content }) => content);
  const told = Object.fromEntries(results.map(({ toolCallId, output }) => [toolCallId, output]));
  return {
    content: calls ?? [{ type: 'text', text: `I was told ${JSON.stringify(told)}` }],
    finishReason: { unified: calls ? 'tool-calls' : 'stop' },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  };
}

const languageModels = { 'mock/shell': new MockLanguageModelV3({ doGenerate }) };
globalThis.AI_SDK_DEFAULT_PROVIDER = new MockProviderV3({ languageModels });
