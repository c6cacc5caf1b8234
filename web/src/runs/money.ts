// Amounts of money and of tokens, in words.

import { formatNumber } from "~/lib/format";
import { locale, t } from "~/lib/i18n";
import type { ModelUsage } from "~/lib/schemas";

export const TOKENS = "tokens";

/** A call often costs less than a cent, so a small amount keeps three digits. */
export function formatMoney(amount: number, currency: string) {
  const digits = amount > 0 && amount < 0.1 ? { maximumSignificantDigits: 3 } : {};
  return amount.toLocaleString(locale, { style: "currency", currency, ...digits });
}

export const formatAmount = (amount: number, unit: string) =>
  unit === TOKENS ? t("{count} tokens", { count: formatNumber(amount) }) : formatMoney(amount, unit);

export interface Costs {
  costs: Record<string, number>;
  unpriced_call_count: number;
}

export const hasCost = ({ costs }: Costs) => Object.keys(costs).length > 0;

/** Currencies are not added up, and calls with no known price are never passed off as free. */
export function formatCosts({ costs, unpriced_call_count }: Costs) {
  const known = Object.entries(costs).map(([currency, amount]) => formatMoney(amount, currency));
  if (!known.length) return unpriced_call_count ? t("No known price") : "–";
  const sum = known.join(" + ");
  return unpriced_call_count ? t("At least {amount}", { amount: sum }) : sum;
}

export function costsOf(rows: ModelUsage[]) {
  const sums: Costs = { costs: {}, unpriced_call_count: 0 };
  for (const { currency, cost, calls } of rows) {
    if (currency) sums.costs[currency] = (sums.costs[currency] ?? 0) + (cost ?? 0);
    else sums.unpriced_call_count += calls;
  }
  return sums;
}
