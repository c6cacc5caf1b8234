import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import clsx from "clsx";
import { Link, useRoute } from "wouter";
import { ThreadMenu } from "~/chat/thread-menu";
import { searchThreads, THREADS, type Thread, titleOf } from "~/chat/threads";
import { t } from "~/lib/i18n";
import { Button, Spinner } from "~/ui/button";
import { Failure } from "~/ui/notice";
import { SearchResults } from "./search-results";

const PAGE = 40;
const DAY_MS = 86_400_000;

function periodOf(thread: Thread) {
  const days = Math.ceil((new Date().setHours(0, 0, 0, 0) - Date.parse(thread.updated_at)) / DAY_MS);
  if (days <= 0) return t("Today");
  if (days === 1) return t("Yesterday");
  return days <= 7 ? t("Previous 7 days") : t("Earlier");
}

function byPeriod(threads: Thread[]) {
  const periods = new Map<string, Thread[]>();
  // A thread can move to the next page while that loads, and so come twice.
  for (const thread of new Map(threads.map((found) => [found.thread_id, found])).values()) {
    // An upload makes a thread before anything is said in it.
    if (!thread.title && !thread.metadata.graph_id) continue;
    periods.set(periodOf(thread), [...(periods.get(periodOf(thread)) ?? []), thread]);
  }
  return [...periods];
}

export function ThreadList({ search, onOpen }: { search: string; onOpen: () => void }) {
  const list = useInfiniteQuery({
    queryKey: [...THREADS, "list", search],
    queryFn: ({ pageParam }) => searchThreads({ query: search || undefined, limit: PAGE, offset: pageParam }),
    initialPageParam: 0,
    getNextPageParam: (last, pages) => (last.length === PAGE ? pages.length * PAGE : undefined),
    placeholderData: keepPreviousData,
  });
  const periods = byPeriod(list.data?.pages.flat() ?? []);
  return (
    <div className="relative grow overflow-y-auto px-2 pb-2">
      {periods.map(([period, threads]) => (
        <section key={period}>
          <h2 className="px-2.5 pt-4 pb-1 text-xs font-medium text-muted">{period}</h2>
          <ul className="flex flex-col gap-px">
            {threads.map((thread) => (
              <ThreadRow key={thread.thread_id} thread={thread} onOpen={onOpen} />
            ))}
          </ul>
        </section>
      ))}
      {list.isSuccess && !periods.length && (
        <p className="px-2.5 pt-4 text-muted">
          {search ? t("No chat has that in its title.") : t("Your chats will be here.")}
        </p>
      )}
      {search && <SearchResults search={search} onOpen={onOpen} />}
      {!list.data && <Failure error={list.error} retry={list.refetch} />}
      {list.hasNextPage && (
        <Button
          look="quiet"
          className="mt-1 w-full"
          busy={list.isFetchingNextPage}
          onClick={() => list.fetchNextPage()}
        >
          {t("Show more")}
        </Button>
      )}
    </div>
  );
}

function ThreadRow({ thread, onOpen }: { thread: Thread; onOpen: () => void }) {
  const to = `/chat/${thread.thread_id}`;
  const [isCurrent] = useRoute(to);
  return (
    <li className={clsx("group flex items-center rounded-lg hover:bg-hover", isCurrent && "bg-hover")}>
      <Link
        to={to}
        onClick={onOpen}
        aria-current={isCurrent ? "page" : undefined}
        className="flex h-9 min-w-0 grow items-center gap-2 rounded-lg px-2.5 pointer-coarse:h-11"
      >
        <span className="grow truncate">{titleOf(thread)}</span>
        {thread.status === "busy" && (
          <span role="img" aria-label={t("Working")} className="text-muted">
            <Spinner />
          </span>
        )}
        {thread.status === "interrupted" && (
          <span
            role="img"
            aria-label={t("Waiting for you")}
            className="mx-1 size-2 shrink-0 rounded-full bg-warning"
          />
        )}
      </Link>
      <ThreadMenu
        thread={thread}
        className="not-group-focus-within:not-group-hover:not-aria-expanded:pointer-fine:w-0 overflow-hidden"
      />
    </li>
  );
}
