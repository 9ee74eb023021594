import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

/** Each name has a sequence of its own, so that one seed gives the same choices however the timing falls. */
export class Dice {
  private rolls = 0;

  constructor(private readonly name: string) {}

  for(name: string | number): Dice {
    return new Dice(`${this.name}/${name}`);
  }

  below(limit: number): number {
    return (
      createHash('sha256')
        .update(`${this.name} ${this.rolls++}`)
        .digest()
        .readUInt32BE() % limit
    );
  }

  pick<T>(choices: T[]): T {
    return choices[this.below(choices.length)];
  }

  /** Every choice once, in a random order, then again. */
  *deal<T>(choices: T[]): Generator<T, never> {
    for (;;) {
      const left = [...choices];
      while (left.length > 0) yield left.splice(this.below(left.length), 1)[0];
    }
  }

  pause(maxMs: number): Promise<void> {
    return sleep(this.below(maxMs));
  }
}
