import { useQuery } from "@tanstack/react-query";
import { CornerDownRight } from "lucide-react";
import { api } from "~/lib/api";
import { t } from "~/lib/i18n";
import type { Run } from "~/lib/langgraph";

export function Suggestions({ run, onPick }: { run: Run; onPick: (text: string) => void }) {
  const { data } = useQuery({
    queryKey: ["suggestions", run.run_id],
    queryFn: () =>
      api.post<{ suggestions: string[] }>(`/threads/${run.thread_id}/suggestions`, {
        model_name: run.kwargs.context?.model_name,
      }),
    staleTime: "static",
    retry: false,
  });
  if (!data?.suggestions.length) return null;
  return (
    <ul aria-label={t("Follow-up questions")} className="flex animate-appear flex-col items-start gap-2">
      {[...new Set(data.suggestions)].map((text) => (
        <li key={text}>
          <button
            type="button"
            onClick={(event) => event.detail < 2 && onPick(text)}
            className="flex gap-2 rounded-xl border px-3 py-2 text-left hover:bg-hover"
          >
            <CornerDownRight className="mt-0.5 text-muted" />
            {text}
          </button>
        </li>
      ))}
    </ul>
  );
}
