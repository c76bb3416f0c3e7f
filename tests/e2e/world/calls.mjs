// Calls to a program that takes `[number, function, ...arguments]` and answers
// `{ number, value }` or `{ number, error }`, each as a line of JSON.
import { createInterface } from 'node:readline';

/** `write` gets each line to send, and `replies` is a stream. Returns the function that calls. */
export function makeCaller(write, replies) {
  const waiting = new Map();
  let count = 0;
  let ended;
  const lines = createInterface({ input: replies });
  lines.on('line', (line) => {
    const { number, value, error } = JSON.parse(line);
    const { resolve, reject } = waiting.get(number);
    waiting.delete(number);
    if (error === undefined) resolve(value);
    else reject(Object.assign(new Error(error), { code: error }));
  });
  const end = (error) => {
    ended = error ?? new Error('the program has ended');
    for (const { reject } of waiting.values()) reject(ended);
  };
  lines.on('close', end).on('error', end);

  return (...call) =>
    new Promise((resolve, reject) => {
      if (ended) return reject(ended);
      waiting.set(++count, { resolve, reject });
      Promise.resolve(write(`${JSON.stringify([count, ...call])}\n`)).catch(reject);
    });
}
