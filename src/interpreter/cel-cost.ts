/** A unit is about one node evaluated or one element touched. */
const unitsPerExpression = 2_000_000;
const charactersPerUnit = 16;

let spent = 0;
let ceiling = 0;

/** Only differences mean anything. Every charge is a multiple of 1/16, so they are exact. */
export function celCostSpent(): number {
  return spent;
}

export function openBudget(): void {
  ceiling = spent + unitsPerExpression;
}

/** Call it before the work. Once the budget is gone every charge throws, so `||` and `exists` cannot absorb it. */
export function charge(units: number): void {
  spent += units;
  if (spent <= ceiling) return;
  spent = ceiling;
  throw new Error(
    `it is past the cost limit of ${unitsPerExpression} units (about one for each operation, item or ` +
      `${charactersPerUnit} characters). Move work of this size to a command`,
  );
}

export function chargeText(characters: number): void {
  charge(characters / charactersPerUnit);
}
