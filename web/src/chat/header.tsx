import { keepPreviousData, useQuery } from "@tanstack/react-query";
import clsx from "clsx";
import { FolderOpen, MessageCircleDashed } from "lucide-react";
import { Popover } from "radix-ui";
import { useSearchParams } from "wouter";
import { api, type Refined } from "~/lib/api";
import { formatNumber, formatShort } from "~/lib/format";
import { t } from "~/lib/i18n";
import type { ThreadUsage } from "~/lib/schemas";
import { ProjectLink } from "~/projects/parts";
import { BudgetNotice } from "~/runs/budgets";
import { formatCosts } from "~/runs/money";
import { Header } from "~/shell/header";
import { IconButton } from "~/ui/button";
import { FLOATING } from "~/ui/menu";
import { Badge } from "~/ui/notice";
import { ThreadMenu } from "./thread-menu";
import { type Thread, titleOf } from "./threads";
import type { Conversation } from "./use-conversation";

interface ChatHeaderProps {
  conversation: Conversation;
  /** Changes when a run has ended. */
  version: string;
  metadata: Thread["metadata"];
  onFiles: () => void;
}

export function ChatHeader({
  conversation: { snapshot, thread, isWorking },
  version,
  metadata,
  onFiles,
}: ChatHeaderProps) {
  const [, setSearch] = useSearchParams();
  const threadId = snapshot.run?.thread_id ?? thread?.thread_id ?? "";
  return (
    <>
      <Header title={titleOf(thread)}>
        <ProjectLink projectId={(thread?.metadata ?? metadata).project_id} />
        {thread?.metadata.temporary && <Badge>{t("Temporary")}</Badge>}
        {!threadId && (
          <IconButton
            icon={MessageCircleDashed}
            label={t("Temporary chat")}
            aria-pressed={!!metadata.temporary}
            onClick={() =>
              setSearch((search) => {
                if (metadata.temporary) search.delete("temporary");
                else search.set("temporary", "1");
                return search;
              })
            }
          />
        )}
        {thread && (
          <>
            <TokenUsage threadId={threadId} version={version} />
            <IconButton icon={FolderOpen} label={t("Files")} onClick={onFiles} />
            <ThreadMenu thread={thread} />
          </>
        )}
      </Header>
      <BudgetNotice version={version} isWorking={isWorking} />
    </>
  );
}

type Usage = Refined<ThreadUsage, { by_model: Record<string, { total_tokens: number }> }>;

function TokenUsage({ threadId, version }: { threadId: string; version: string }) {
  const usage = useQuery({
    queryKey: ["token-usage", threadId, version],
    queryFn: () => api.get<Usage>(`/threads/${threadId}/token-usage`),
    enabled: !!version,
    placeholderData: keepPreviousData,
  }).data;
  if (!usage?.total_tokens) return null;
  return (
    <Popover.Root>
      <Popover.Trigger className="h-8 shrink-0 rounded-lg px-2 text-xs text-muted tabular-nums hover:bg-hover hover:text-ink">
        {t("{count} tokens", { count: formatShort(usage.total_tokens) })}
      </Popover.Trigger>
      <Popover.Portal>
        <Popover.Content
          aria-label={t("Token usage")}
          align="end"
          sideOffset={6}
          className={clsx(FLOATING, "w-64 divide-y px-4 py-1")}
        >
          <Counts
            counts={[
              [t("Input"), usage.total_input_tokens],
              [t("Cached input"), usage.total_cached_tokens],
              [t("Output"), usage.total_output_tokens],
              [t("Reasoning output"), usage.total_reasoning_tokens],
              [t("Estimated calls"), usage.estimated_call_count],
            ]}
          />
          <Counts
            counts={Object.entries(usage.by_model).map(([model, used]) => [model, used.total_tokens])}
          />
          <dl className="flex justify-between gap-4 py-3">
            <dt className="text-muted">{t("Cost")}</dt>
            <dd className="text-right tabular-nums">{formatCosts(usage)}</dd>
          </dl>
        </Popover.Content>
      </Popover.Portal>
    </Popover.Root>
  );
}

function Counts({ counts }: { counts: [string, number][] }) {
  return (
    <dl className="py-2">
      {counts
        .filter(([, count]) => count > 0)
        .map(([label, count]) => (
          <div key={label} className="flex justify-between gap-4 py-1">
            <dt className="truncate text-muted">{label}</dt>
            <dd className="tabular-nums">{formatNumber(count)}</dd>
          </div>
        ))}
    </dl>
  );
}
