const LONGEST = 200;

/** Evaluates + - * / ^ and brackets, truncated to a whole number as in bd. Undefined if the text is not valid. */
export function evaluate(sum: string): number | undefined {
  if (sum.length > LONGEST) return undefined;
  const tokens = sum.match(/\d+(?:\.\d+)?|\S/g) ?? [];
  const take = (token: string): boolean => tokens[0] === token && tokens.shift() !== undefined;

  const atom = (): number => {
    if (take("-")) return -atom();
    if (!take("(")) return Number(tokens.shift());
    const value = terms();
    return take(")") ? value : Number.NaN;
  };
  const power = (): number => {
    const base = atom();
    return take("^") ? base ** power() : base;
  };
  const factors = (): number => {
    let value = power();
    while (tokens[0] === "*" || tokens[0] === "/") value = tokens.shift() === "*" ? value * power() : value / power();
    return value;
  };
  const terms = (): number => {
    let value = factors();
    while (tokens[0] === "+" || tokens[0] === "-")
      value = tokens.shift() === "+" ? value + factors() : value - factors();
    return value;
  };

  const value = terms();
  return tokens.length === 0 && Number.isFinite(value) ? Math.trunc(value) : undefined;
}
