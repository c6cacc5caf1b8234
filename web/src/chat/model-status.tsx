import { createContext, use } from "react";
import { sentences, t } from "~/lib/i18n";
import { causeOf } from "~/lib/run-errors";

/** Why the model is quiet, as the run and its `custom` events tell it. */
export type ModelStatus =
  | { status: "waiting"; seconds: number }
  | { status: "retrying"; code: string; attempt: number; max_attempts: number }
  | { status: "compacting" | "queued" | "restarted" };

export const ModelStatusContext = createContext<ModelStatus | undefined>(undefined);

function textOf(status: ModelStatus) {
  switch (status.status) {
    case "waiting":
      return t("Waiting for the model, {seconds} s so far", { seconds: status.seconds });
    case "retrying": {
      const again = t("Trying again, {attempt} of {count}", {
        attempt: status.attempt,
        count: status.max_attempts,
      });
      return sentences(causeOf(status), again);
    }
    case "compacting":
      return t("Summarizing the earlier part of this chat");
    case "queued":
      return t("Waiting for its turn");
    case "restarted":
      return t("The server was restarted, so this step begins again");
  }
}

export function Working() {
  const status = use(ModelStatusContext);
  return (
    <div className="flex min-h-6.5 items-center gap-2.5 text-muted">
      <span aria-hidden className="size-2.5 shrink-0 animate-pulse rounded-full bg-accent" />
      {status && <p role="status">{textOf(status)}</p>}
    </div>
  );
}
