import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { Activity } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { api, type Refined } from "~/lib/api";
import { formatMoment, formatNumber, formatSeconds } from "~/lib/format";
import { t } from "~/lib/i18n";
import { isActive, type Run } from "~/lib/langgraph";
import type { ListedRun as Listed, RunStatus } from "~/lib/schemas";
import { Button } from "~/ui/button";
import { Badge, Empty, Loaded, type Tone } from "~/ui/notice";
import { Section } from "~/ui/section";

type ListedRun = Refined<Listed, Pick<Run, "error" | "kwargs">>;

const PAGE = 30;
const STATUSES: Record<RunStatus, [string, Tone]> = {
  success: [t("Done"), "good"],
  running: [t("Running"), "warning"],
  pending: [t("Queued"), "neutral"],
  interrupted: [t("Stopped"), "neutral"],
  error: [t("Failed"), "danger"],
  timeout: [t("Timed out"), "danger"],
};

function durationOf({ started_at, ended_at }: ListedRun) {
  if (!started_at) return "–";
  return formatSeconds(
    Math.max(0, (ended_at ? Date.parse(ended_at) : Date.now()) - Date.parse(started_at)) / 1000,
  );
}

export function RunList() {
  const [status, setStatus] = useState("");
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
  return (
    <table className="table-plain">
      <thead>
        <tr>
          <th className="w-full">{t("Chat")}</th>
          <th>{t("Status")}</th>
          <th className="max-lg:hidden">{t("Started")}</th>
          <th className="text-right max-lg:hidden">{t("Duration")}</th>
          <th className="text-right max-lg:hidden">{t("Tokens")}</th>
        </tr>
      </thead>
      <tbody className="align-baseline">
        {runs.map((run) => {
          const [label, tone] = STATUSES[run.status];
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
                </p>
                {run.error && <p className="mt-1 text-xs text-danger wrap-anywhere">{run.error.message}</p>}
              </td>
              <td>
                <Badge tone={tone}>{label}</Badge>
              </td>
              <td className="whitespace-nowrap text-muted max-lg:hidden">{started}</td>
              <td className="text-right whitespace-nowrap tabular-nums max-lg:hidden">{durationOf(run)}</td>
              <td className="text-right tabular-nums max-lg:hidden">{tokens}</td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}
