import { ThumbsDown, ThumbsUp } from "lucide-react";
import { use } from "react";
import { FilesContext } from "~/files/context";
import { api } from "~/lib/api";
import { queries, useAction } from "~/lib/cache";
import { t } from "~/lib/i18n";
import { IconButton } from "~/ui/button";
import { originOf } from "./branches";
import { type Snapshot, snapshotKey } from "./snapshot";
import type { Turn } from "./turns";

export function Rating({ turn }: { turn: Turn }) {
  const { threadId } = use(FilesContext);
  const reply = turn.replies.findLast((entry) => entry.content.type === "ai");
  const given = reply?.feedback?.rating;

  const rating = useAction(async (value: 1 | -1) => {
    const path = `/threads/${threadId}/runs/${reply?.run_id ?? (await originOf(threadId, turn)).runId}/feedback`;
    const feedback = value === given ? null : { rating: value };
    await (feedback ? api.put(path, { ...feedback, message_id: reply?.content.id }) : api.delete(path));
    queries.setQueryData<Snapshot>(
      snapshotKey(threadId),
      (known) =>
        known && {
          ...known,
          entries: known.entries.map((one) => (one.seq === reply?.seq ? { ...one, feedback } : one)),
        },
    );
  });

  return (
    <>
      <IconButton
        icon={ThumbsUp}
        label={t("Good answer")}
        aria-pressed={given === 1}
        className="aria-pressed:*:fill-accent/25"
        onClick={() => rating.mutate(1)}
      />
      <IconButton
        icon={ThumbsDown}
        label={t("Bad answer")}
        aria-pressed={given === -1}
        className="aria-pressed:*:fill-accent/25"
        onClick={() => rating.mutate(-1)}
      />
    </>
  );
}
