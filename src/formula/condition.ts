import type { Place, Report } from "./problems.ts";
import type { Variables } from "./variables.ts";

const FORM = /^(!\s*)?(?:\{\{([^{}]+)\}\}|([^\s{}=!]+))(?:\s*(==|!=)\s*(.+))?$/s;
const FALSE_WORDS = ["", "false", "0", "no", "off"];

/** A condition whose value is not known keeps its step, so that the step is still checked. */
export function holds(condition: string, place: Place, variables: Variables, report: Report): boolean {
  const [, negated, name, bare, operator, written = ""] = FORM.exec(condition) ?? [];
  // A bare number is what a loop's {n} became.
  const isLiteral = bare !== undefined && /^-?\d+$/.test(bare);
  if ((name === undefined && !isLiteral) || (negated && operator) || /\{\{|&&|\|\|/.test(written)) {
    report.error(
      place,
      `"${condition}" is not a condition.`,
      "Write {{name}}, !{{name}}, {{name}} == value or {{name}} != value.",
    );
    return true;
  }
  const value = name === undefined ? bare : variables.forCondition(name.trim().normalize(), place);
  if (value === undefined) return true;
  if (operator) return (value === written.replace(/^(["'])(.*)\1$/s, "$2")) === (operator === "==");
  return FALSE_WORDS.includes(value.toLowerCase()) === Boolean(negated);
}
