import { useQuery } from "@tanstack/react-query";
import { Brain } from "lucide-react";
import { api } from "~/lib/api";
import { useAction } from "~/lib/cache";
import { memoryQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import { Button } from "~/ui/button";
import type { MemoryChange } from "./messages";

function undo({ before, after }: MemoryChange) {
  const { id: _, ...fact } = before ?? {};
  if (!after) return api.post("/memory/facts", fact);
  const route = `/memory/facts/${encodeURIComponent(after.id)}`;
  return before ? api.patch(route, fact) : api.delete(route);
}

/** A change that the agent made to the memory. It can be undone for as long as it holds. */
export function MemoryChangeCard({ before, after }: MemoryChange) {
  const memory = useQuery({ ...memoryQuery, refetchOnMount: "always" });
  const undoing = useAction(undo, memoryQuery.queryKey);
  // By its text, since a fact that is put back or imported gets a new id.
  const current = memory.data?.facts.find(({ content }) => content === (after ?? before)?.content);
  const holds = after ? !!current : !current;
  const change = { before, after: after && (current ?? after) };
  const label = after ? (before ? t("Memory corrected") : t("Remembered")) : t("Forgotten");
  return (
    <section aria-label={label} className="flex items-center gap-3 rounded-xl border py-2 pr-2 pl-3">
      <Brain className="text-accent" />
      <p className="min-w-0 grow wrap-anywhere">
        <span className="block text-xs text-muted">{label}</span>
        {before && <del className="block text-muted">{before.content}</del>}
        {after?.content}
      </p>
      {memory.isFetchedAfterMount &&
        (holds || memory.isError ? (
          <Button look="quiet" busy={undoing.isPending} onClick={() => undoing.mutate(change)}>
            {t("Undo")}
          </Button>
        ) : (
          <span className="shrink-0 px-2 text-xs text-muted">{t("No longer so")}</span>
        ))}
    </section>
  );
}
