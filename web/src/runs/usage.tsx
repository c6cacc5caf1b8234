import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useMe } from "~/auth/session";
import { AUTH, api } from "~/lib/api";
import { formatNumber, formatShort } from "~/lib/format";
import { type Phrase, t } from "~/lib/i18n";
import type { DayUsage, UsageByDay } from "~/lib/schemas";
import { Segments } from "~/ui/form";
import { Loaded } from "~/ui/notice";
import { Section } from "~/ui/section";
import { Chart } from "./chart";

const PERIODS = Object.fromEntries([7, 30, 90].map((days) => [days, t("{days} days", { days })]));

export function Usage() {
  const { isAdmin } = useMe();
  const [days, setDays] = useState("30");
  const [whose, setWhose] = useState<"own" | "all">("own");
  const query = useQuery({
    queryKey: ["usage", whose, days],
    queryFn: () => api.get<UsageByDay>(`${AUTH}${whose === "own" ? "/me" : ""}/usage?days=${days}`),
    placeholderData: keepPreviousData,
  });
  const limit = query.data?.daily_limit;
  const controls = (
    <>
      {isAdmin && (
        <Segments
          label={t("Whose usage")}
          options={{ own: t("Mine"), all: t("By user") }}
          value={whose}
          onChange={setWhose}
        />
      )}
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
            <dl className="grid grid-cols-3 divide-x border-b">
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
                series: whose === "own" ? row.model : row.email,
                amount: row.input_tokens + row.output_tokens,
              }))}
            />
          </div>
        )}
      </Loaded>
    </Section>
  );
}

type Count = Exclude<keyof DayUsage, "day" | "user_id" | "email" | "model">;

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
      <dd className="mt-0.5 text-xl font-semibold tracking-tight tabular-nums">{formatShort(sum(of))}</dd>
      {sum(partCount) > 0 && (
        <dd className="text-xs text-muted tabular-nums">
          {t(partPhrase, { count: formatShort(sum(partCount)) })}
        </dd>
      )}
    </div>
  );
}
