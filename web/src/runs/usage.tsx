import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useMe } from "~/auth/session";
import { AUTH, api } from "~/lib/api";
import { formatNumber } from "~/lib/format";
import { type Phrase, t } from "~/lib/i18n";
import type { DayUsage, UsageByDay } from "~/lib/schemas";
import { Segments } from "~/ui/form";
import { Loaded } from "~/ui/notice";
import { Section } from "~/ui/section";
import { Chart } from "./chart";
import { useFilter } from "./use-filter";

const PERIODS = Object.fromEntries([7, 30, 90].map((days) => [days, t("{days} days", { days })]));

const SCOPES = { own: t("Mine"), all: t("By user") };

const usePeriod = () => useFilter("days", PERIODS, "30");

/** Whose usage the page shows. Only an admin has the choice. */
export function useWhose() {
  const [asked, setWhose] = useFilter("whose", SCOPES, "own");
  return [useMe().isAdmin ? asked : "own", setWhose] as const;
}

function useUsage(whose: keyof typeof SCOPES, days: string) {
  return useQuery({
    queryKey: ["usage", whose, days],
    queryFn: () => api.get<UsageByDay>(`${AUTH}${whose === "own" ? "/me" : ""}/usage?days=${days}`),
    placeholderData: keepPreviousData,
  });
}

/** The last row of the list of runs, with which the rows add up to the period's total. */
export function UnlistedUsage() {
  const [days] = usePeriod();
  const rows = useUsage("own", days).data?.usage ?? [];
  const count = rows.reduce((total, row) => total + (row.unlisted_tokens ?? 0), 0);
  if (!count) return null;
  return (
    <div className="flex items-baseline justify-between gap-4 border-t px-3 py-2.5">
      <div>
        <p className="font-medium">{t("Other calls in the last {days} days", { days })}</p>
        <p className="mt-0.5 text-xs text-muted">
          {t("Follow-up suggestions, and runs that are no longer kept.")}
        </p>
      </div>
      <p className="whitespace-nowrap tabular-nums">{t("{count} tokens", { count: formatNumber(count) })}</p>
    </div>
  );
}

export function Usage() {
  const { isAdmin } = useMe();
  const [days, setDays] = usePeriod();
  const [whose, setWhose] = useWhose();
  const query = useUsage(whose, days);
  const limit = query.data?.daily_limit;
  const controls = (
    <>
      {isAdmin && <Segments label={t("Whose usage")} options={SCOPES} value={whose} onChange={setWhose} />}
      <Segments label={t("Period")} options={PERIODS} value={days} onChange={setDays} />
    </>
  );
  return (
    <Section
      title={t("Token usage")}
      about={
        limit ? t("Each user may spend {count} tokens a day.", { count: formatNumber(limit) }) : undefined
      }
      action={controls}
    >
      <Loaded query={query}>
        {({ usage }) => (
          <div className="rounded-xl border">
            <dl className="grid border-b max-sm:divide-y sm:grid-cols-3 sm:divide-x">
              <Total
                label={t("Input")}
                rows={usage}
                of="input_tokens"
                part={["cached_tokens", "{count} cached"]}
              />
              <Total
                label={t("Output")}
                rows={usage}
                of="output_tokens"
                part={["reasoning_tokens", "{count} reasoning"]}
              />
              <Total
                label={t("Model calls")}
                rows={usage}
                of="calls"
                part={["estimated_calls", "{count} estimated"]}
              />
            </dl>
            <Chart
              dayCount={Number(days)}
              points={usage.map((row) => ({
                day: row.day,
                series: whose === "own" ? row.model : nameOf(row),
                amount: row.input_tokens + row.output_tokens,
              }))}
            />
          </div>
        )}
      </Loaded>
    </Section>
  );
}

const nameOf = ({ email, is_deleted }: DayUsage) => (is_deleted ? `${email} · ${t("Deleted user")}` : email);

type Count = Exclude<Extract<keyof DayUsage, `${string}_tokens` | `${string}calls`>, "unlisted_tokens">;

/** `part` is a count within the total, which is named if there is any. */
function Total({
  label,
  rows,
  of,
  part,
}: {
  label: string;
  rows: DayUsage[];
  of: Count;
  part: [Count, Phrase];
}) {
  const sum = (count: Count) => rows.reduce((total, row) => total + row[count], 0);
  const [partCount, partPhrase] = part;
  return (
    <div className="px-4 py-3">
      <dt className="text-xs text-muted">{label}</dt>
      <dd className="mt-0.5 text-xl font-semibold tracking-tight tabular-nums">{formatNumber(sum(of))}</dd>
      {sum(partCount) > 0 && (
        <dd className="text-xs text-muted tabular-nums">
          {t(partPhrase, { count: formatNumber(sum(partCount)) })}
        </dd>
      )}
    </div>
  );
}
