import { t } from "~/lib/i18n";
import type { RunStatus } from "~/lib/schemas";
import { Badge, type Tone } from "~/ui/notice";

export const STATUSES: Record<RunStatus, [string, Tone]> = {
  success: [t("Done"), "good"],
  running: [t("Running"), "warning"],
  pending: [t("Queued"), "neutral"],
  interrupted: [t("Stopped"), "neutral"],
  error: [t("Failed"), "danger"],
  timeout: [t("Timed out"), "danger"],
};

export function StatusBadge({ status }: { status: RunStatus }) {
  const [label, tone] = STATUSES[status];
  return <Badge tone={tone}>{label}</Badge>;
}
