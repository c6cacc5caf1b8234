import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { FileText, MessageSquare } from "lucide-react";
import { useEffect, useState } from "react";
import { Link } from "wouter";
import { THREADS } from "~/chat/threads";
import { nameOf } from "~/files/paths";
import { api } from "~/lib/api";
import { t } from "~/lib/i18n";
import type { Result, SearchResults as Results, SearchStatus } from "~/lib/schemas";
import { Failure } from "~/ui/notice";

const PAUSE_MS = 250;

function addressOf({ thread_id, project_id, seq, path, page }: Result) {
  const given = Object.entries({ message: seq, file: path, page }).filter(([, value]) => value);
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `${project_id ? `/projects/${project_id}` : `/chat/${thread_id}`}?${search}`;
}

export function SearchResults({ search, onOpen }: { search: string; onOpen: () => void }) {
  const [query, setQuery] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setQuery(search), PAUSE_MS);
    return () => clearTimeout(timer);
  }, [search]);
  const pending = useQuery({
    queryKey: ["search-status"],
    queryFn: () => api.get<SearchStatus>("/search/status"),
    refetchInterval: ({ state }) => !!state.data?.pending && 2000,
    gcTime: 0,
  }).data?.pending;
  const found = useQuery({
    queryKey: [...THREADS, "search", query, pending],
    queryFn: () => api.post<Results>("/search", { query, limit: 20 }),
    enabled: !!query,
    placeholderData: keepPreviousData,
  });
  return (
    <section aria-label={t("In messages and files")}>
      <h2 className="px-2.5 pt-4 pb-1 text-xs font-medium text-muted">{t("In messages and files")}</h2>
      <ul className="flex flex-col gap-px">
        {found.data?.results.map((result) => (
          <li key={addressOf(result)}>
            <Link
              to={addressOf(result)}
              onClick={onOpen}
              className="block rounded-lg px-2.5 py-2 hover:bg-hover"
            >
              <span className="flex items-center gap-1.5 font-medium">
                {result.path ? <FileText className="text-muted" /> : <MessageSquare className="text-muted" />}
                <span className="truncate">
                  {result.path ? nameOf(result.path) : result.title || t("New chat")}
                </span>
                {result.page && (
                  <span className="shrink-0 text-xs font-normal text-muted">
                    {t("Page {number}", { number: result.page })}
                  </span>
                )}
              </span>
              <span dir="auto" className="mt-0.5 line-clamp-3 text-xs text-muted wrap-anywhere">
                {result.snippet}
              </span>
            </Link>
          </li>
        ))}
      </ul>
      <Failure error={found.error} retry={found.refetch} />
      <p role="status" className="px-2.5 pt-1 text-xs text-muted">
        {pending
          ? t("Some is still being indexed.")
          : found.data?.results.length === 0 && t("Nothing was found.")}
      </p>
    </section>
  );
}
