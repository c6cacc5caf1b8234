import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Download } from "lucide-react";
import { useMe } from "~/auth/session";
import { AUTH, api } from "~/lib/api";
import { formatNumber } from "~/lib/format";
import { locale, t } from "~/lib/i18n";
import type { ModelUsage, MonthUsage } from "~/lib/schemas";
import { buttonStyle } from "~/ui/button";
import { Badge, Loaded } from "~/ui/notice";
import { Section } from "~/ui/section";
import { costsOf, formatCosts } from "./money";
import { useWhose } from "./usage";
import { useParameter } from "./use-filter";

const monthNames = new Intl.DateTimeFormat(locale, { year: "numeric", month: "long", timeZone: "UTC" });

const tokensOf = (rows: ModelUsage[]) =>
  formatNumber(rows.reduce((total, row) => total + row.input_tokens + row.output_tokens, 0));

/** A month's costs by model and, in the view of everyone, by user. */
export function MonthlyCosts() {
  const { isAdmin } = useMe();
  const [whose] = useWhose();
  const thisMonth = new Date().toISOString().slice(0, 7);
  const [month, setMonth] = useParameter("month", (text) => /^\d{4}-(0[1-9]|1[0-2])$/.test(text), thisMonth);
  const path = `${AUTH}${whose === "own" ? "/me" : ""}/usage`;
  const query = useQuery({
    queryKey: ["usage", whose, month],
    queryFn: () => api.get<MonthUsage>(`${path}/month?month=${month}`),
    placeholderData: keepPreviousData,
  });
  const months = [...new Set([thisMonth, month, ...(query.data?.months ?? [])])].sort().reverse();
  const controls = (
    <>
      <select
        aria-label={t("Month")}
        value={month}
        onChange={(event) => setMonth(event.target.value)}
        className="input w-auto"
      >
        {months.map((value) => (
          <option key={value} value={value}>
            {monthNames.format(new Date(value))}
          </option>
        ))}
      </select>
      <a href={`/api${path}/export?month=${month}`} download className={buttonStyle()}>
        <Download />
        {t("Export CSV")}
      </a>
    </>
  );
  return (
    <Section title={whose === "own" ? t("Your costs") : t("Everyone's costs")} action={controls}>
      <Loaded query={query}>
        {({ usage }) =>
          usage.length ? (
            <>
              {whose === "all" && <CostTable rows={usage} by="user_id" />}
              <CostTable rows={usage} by="model" />
              {isAdmin && usage.some((row) => !row.currency) && (
                <p className="text-xs text-muted">
                  {t(
                    "To give a model a price, set its “pricing” in config.yaml. Earlier calls stay as they are.",
                  )}
                </p>
              )}
            </>
          ) : (
            <p className="rounded-xl border p-6 text-center text-muted">
              {t("No tokens were used in this time.")}
            </p>
          )
        }
      </Loaded>
    </Section>
  );
}

function CostTable({ rows, by }: { rows: ModelUsage[]; by: "user_id" | "model" }) {
  const groups = new Map<string, [ModelUsage, ...ModelUsage[]]>();
  for (const row of rows) groups.set(row[by], [row, ...(groups.get(row[by]) ?? [])]);
  const isByUser = by === "user_id";
  return (
    <div className="rounded-xl border px-1">
      <table aria-label={isByUser ? t("Costs by user") : t("Costs by model")} className="table-plain">
        <thead>
          <tr>
            <th className="w-full">{isByUser ? t("Email") : t("Model")}</th>
            <th className="text-right">{t("Tokens")}</th>
            <th className="text-right">{t("Cost")}</th>
          </tr>
        </thead>
        <tbody className="align-baseline">
          {[...groups].map(([key, own]) => (
            <tr key={key}>
              <td className="wrap-anywhere">
                {isByUser ? own[0].email : key}{" "}
                {isByUser && own[0].is_deleted && <Badge>{t("Deleted user")}</Badge>}
              </td>
              <Sums rows={own} />
            </tr>
          ))}
          {groups.size > 1 && (
            <tr className="font-medium">
              <td>{t("Total")}</td>
              <Sums rows={rows} />
            </tr>
          )}
        </tbody>
      </table>
    </div>
  );
}

function Sums({ rows }: { rows: ModelUsage[] }) {
  return (
    <>
      <td className="text-right tabular-nums">{tokensOf(rows)}</td>
      <td className="min-w-28 text-right tabular-nums sm:whitespace-nowrap">{formatCosts(costsOf(rows))}</td>
    </>
  );
}
