import { Link } from "wouter";
import { useMe } from "~/auth/session";
import { t } from "~/lib/i18n";
import type { Run } from "~/lib/langgraph";
import { causeOf, needsAdmin, technicalDetailsOf } from "~/lib/run-errors";
import { Button, buttonStyle } from "~/ui/button";
import { FailureDetails, Notice } from "~/ui/notice";
import type { Thread } from "./threads";

export function RunFailure({ run, thread, onRetry }: { run: Run; thread?: Thread; onRetry: () => void }) {
  const { isAdmin } = useMe();
  // After a change of branch the last run's failure is no longer the thread's.
  const stands = run.status === "timeout" || (run.status === "error" && thread?.status !== "idle");
  if (!run.error || !stands) return null;
  if (run.error.code === "thread_paused") {
    return <Notice>{t("A queued message was not sent, since this question came first.")}</Notice>;
  }
  const isModels = run.error.name === "ModelCallError";
  const actions = (
    <>
      {isModels && isAdmin && (
        <Link to="/settings/models" className={buttonStyle("quiet")}>
          {t("Model settings")}
        </Link>
      )}
      <Button onClick={onRetry}>{t("Try again")}</Button>
    </>
  );
  return (
    <Notice tone="danger" action={actions}>
      <p className="font-medium">{causeOf(run.error)}</p>
      {needsAdmin(run.error) && !isAdmin && <p>{t("Pick another model, or ask an admin.")}</p>}
      <FailureDetails details={technicalDetailsOf(run.error)} />
    </Notice>
  );
}
