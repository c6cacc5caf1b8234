import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { Activity } from "lucide-react";
import { Link } from "wouter";
import { api, type Refined } from "~/lib/api";
import { formatMoment, formatNumber, formatSeconds } from "~/lib/format";
import { t } from "~/lib/i18n";
import { isActive, type Run } from "~/lib/langgraph";
import { causeOf } from "~/lib/run-errors";
import type { ListedRun as Listed } from "~/lib/schemas";
import { Button } from "~/ui/button";
import { Empty, Loaded } from "~/ui/notice";
import { Section } from "~/ui/section";
import { formatCosts, hasCost } from "./money";
import { STATUSES, StatusBadge } from "./status";
import { UnlistedUsage } from "./usage";
import { useFilter } from "./use-filter";

type ListedRun = Refined<Listed, Pick<Run, "error" | "kwargs">>;

const PAGE = 30;

function durationOf({ started_at, ended_at }: ListedRun) {
  if (!started_at) return "–";
  return formatSeconds(
    Math.max(0, (ended_at ? Date.parse(ended_at) : Date.now()) - Date.parse(started_at)) / 1000,
  );
}

export function RunList() {
  const [status, setStatus] = useFilter<string>("status", STATUSES, "");
  const query = useInfiniteQuery({
    queryKey: ["runs", status],
    queryFn: ({ pageParam }) =>
      api.get<ListedRun[]>(`/runs?limit=${PAGE}&offset=${pageParam}${status && `&status=${status}`}`),
    initialPageParam: 0,
    getNextPageParam: (last, pages) => (last.length === PAGE ? pages.length * PAGE : undefined),
    select: ({ pages }) => [...new Map(pages.flat().map((run) => [run.run_id, run])).values()],
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => (state.data?.pages[0]?.some(isActive) ? 2000 : false),
  });
  const filter = (
    <select
      aria-label={t("Status")}
      value={status}
      onChange={(event) => setStatus(event.target.value)}
      className="input"
    >
      <option value="">{t("Any status")}</option>
      {Object.entries(STATUSES).map(([value, [label]]) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
    </select>
  );
  return (
    <Section title={t("Your runs")} action={filter}>
      <Loaded query={query}>
        {(runs) => (
          <div className="rounded-xl border px-1">
            {runs.length ? <RunTable runs={runs} /> : <Empty icon={Activity} title={t("No runs to show")} />}
            {!status && <UnlistedUsage />}
          </div>
        )}
      </Loaded>
      {query.hasNextPage && (
        <Button className="self-center" busy={query.isFetchingNextPage} onClick={() => query.fetchNextPage()}>
          {t("Show more")}
        </Button>
      )}
    </Section>
  );
}

function RunTable({ runs }: { runs: ListedRun[] }) {
  const showsCost = runs.some(hasCost);
  return (
    <table className="table-plain">
      <thead>
        <tr>
          <th className="w-full">{t("Chat")}</th>
          <th>{t("Status")}</th>
          <th className="max-lg:hidden">{t("Started")}</th>
          <th className="text-right max-lg:hidden">{t("Duration")}</th>
          <th className="text-right max-lg:hidden">{t("Tokens")}</th>
          {showsCost && <th className="text-right max-lg:hidden">{t("Cost")}</th>}
        </tr>
      </thead>
      <tbody className="align-baseline">
        {runs.map((run) => {
          const [started, tokens] = [
            formatMoment(run.started_at ?? run.created_at),
            formatNumber(run.total_tokens),
          ];
          return (
            <tr key={run.run_id}>
              <td className="max-w-0">
                <Link to={`/chat/${run.thread_id}`} className="block truncate font-medium hover:underline">
                  {run.thread_title ?? t("New chat")}
                </Link>
                <p className="mt-0.5 text-xs text-muted lg:hidden">
                  {started} · {durationOf(run)} · {t("{count} tokens", { count: tokens })}
                  {showsCost && ` · ${formatCosts(run)}`}
                </p>
                {run.error && <p className="mt-1 text-xs text-danger wrap-anywhere">{causeOf(run.error)}</p>}
              </td>
              <td>
                <StatusBadge status={run.status} />
              </td>
              <td className="whitespace-nowrap text-muted max-lg:hidden">{started}</td>
              <td className="text-right whitespace-nowrap tabular-nums max-lg:hidden">{durationOf(run)}</td>
              <td className="text-right tabular-nums max-lg:hidden">{tokens}</td>
              {showsCost && (
                <td className="text-right whitespace-nowrap tabular-nums max-lg:hidden">
                  {formatCosts(run)}
                </td>
              )}
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}
