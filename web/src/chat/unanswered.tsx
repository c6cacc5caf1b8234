import { t } from "~/lib/i18n";
import { isActive, type Run } from "~/lib/langgraph";
import { causeOf } from "~/lib/run-errors";
import { Button } from "~/ui/button";
import { Said } from "./question";
import type { Conversation, Unanswered } from "./use-conversation";

function statusOf(run: Run | undefined) {
  if (!run) return t("Sending");
  if (isActive(run)) return t("Queued");
  return run.error ? causeOf(run.error) : t("This was not sent.");
}

/** A message that waits for its turn or never had it. It can be taken back into the box. */
export function UnansweredMessage({
  message,
  run,
  takingBack,
}: Unanswered & Pick<Conversation, "takingBack">) {
  return (
    <article aria-label={t("Unsent message")} className="flex flex-col items-end">
      <Said message={message} />
      <div className="flex min-h-9 items-center gap-1 text-xs text-muted">
        <p role="status">{statusOf(run)}</p>
        {run && (
          <Button
            look="quiet"
            busy={takingBack.isPending && takingBack.variables.run === run}
            onClick={() => takingBack.mutate({ message, run })}
          >
            {t("Take back")}
          </Button>
        )}
      </div>
    </article>
  );
}
