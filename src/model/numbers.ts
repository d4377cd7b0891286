const WRAPPERS = ['Int32', 'Double', 'Long', 'Decimal128'];
const DECIMAL = /^(-?\d+)(?:\.(\d+))?(?:e([+-]?\d+))?$/i;

const typeOf = (value: unknown): string | undefined =>
  (value as { _bsontype?: string } | null | undefined)?._bsontype;

/** The double nearest to a number of any BSON type, however the client decodes it. */
export function nearestDouble(value: unknown): number | undefined {
  if (typeof value === 'number') return value;
  const isNumber = typeof value === 'bigint' || WRAPPERS.includes(typeOf(value)!);
  return isNumber ? Number(String(value)) : undefined;
}

function digitsOf(text: string): { digits: bigint; exponent: number } {
  const [, whole, fraction = '', exponent = '0'] = DECIMAL.exec(text)!;
  return { digits: BigInt(whole! + fraction), exponent: Number(exponent) - fraction.length };
}

/**
 * Whether a number is below (-1), at (0) or above (1) its nearest double, which must be finite and
 * a safe integer's size at most. The server compares a decimal with a double at 34 digits.
 */
export function sideOfDouble(value: unknown, double: number): number {
  if (typeOf(value) !== 'Decimal128') return 0;
  const both = [digitsOf(String(value)), digitsOf(double.toPrecision(34))];
  const least = Math.min(...both.map(({ exponent }) => exponent));
  const [a, b] = both.map(({ digits, exponent }) => digits * 10n ** BigInt(exponent - least));
  return Math.sign(Number(a! - b!));
}
