import { CircleAlert } from "lucide-react";
import { Link } from "wouter";
import { useMe } from "~/auth/session";
import { t } from "~/lib/i18n";
import { causeOf, needsAdmin, type RunError, technicalDetailsOf } from "~/lib/run-errors";
import { Button, buttonStyle } from "~/ui/button";
import { FailureDetails, Notice } from "~/ui/notice";

/** The failure that a chat ends with, and what can be done about it. */
export function RunFailure({ error, onRetry }: { error: RunError; onRetry: () => void }) {
  const { isAdmin } = useMe();
  const isModels = error.name === "ModelCallError";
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
      <p className="font-medium">{causeOf(error)}</p>
      {needsAdmin(error) && !isAdmin && <p>{t("Pick another model, or ask an admin.")}</p>}
      <FailureDetails details={technicalDetailsOf(error)} />
    </Notice>
  );
}

/** The sign that a failure leaves once the chat has gone on. */
export function PastFailure({ error }: { error: RunError }) {
  return (
    <p className="flex items-center gap-2 text-muted">
      <CircleAlert className="text-danger" />
      {causeOf(error)}
    </p>
  );
}
