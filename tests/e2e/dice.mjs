// Seeded choices. A seed repeats them, though not the moments at which they take effect.
import { createHash } from 'node:crypto';

export class Dice {
  constructor(...seed) {
    this.seed = seed.join();
    this.throws = 0;
  }

  bytes(count) {
    const hash = createHash('shake256', { outputLength: count });
    return hash.update(`${this.seed},${this.throws++}`).digest();
  }

  below(limit) {
    return this.bytes(6).readUIntBE(0, 6) % limit;
  }

  oneIn(count) {
    return this.below(count) === 0;
  }

  pick(items) {
    return items[this.below(items.length)];
  }

  shuffled(items) {
    const left = [...items];
    return items.map(() => left.splice(this.below(left.length), 1)[0]);
  }
}
