// A schedule that the agent proposes, in plain words, with the buttons that confirm or reject it.

import { useMutation, useQuery } from "@tanstack/react-query";
import { formatMoment, OWN_ZONE } from "~/lib/format";
import { t } from "~/lib/i18n";
import { linksQuery } from "~/settings/channel-link";
import { DeliveryField, inWords, previewQuery } from "~/settings/schedule-parts";
import { Button } from "~/ui/button";
import { Form, type Values } from "~/ui/form";
import { Failure } from "~/ui/notice";
import type { Approval } from "./calls";
import { Verbatim } from "./steps";

export interface ScheduleQuestion extends Approval {
  schedule: {
    prompt: string;
    cron: string;
    timezone: string;
    deliver_to: string | null;
    agent_name: string | null;
  };
}

interface Props {
  asked: ScheduleQuestion;
  onAnswer: (answer: unknown) => Promise<unknown>;
}

export default function ScheduleProposal({ asked: { schedule, action_requests }, onAnswer }: Props) {
  const decide = (decision: object) => onAnswer({ decisions: [decision] });
  const rejecting = useMutation({ mutationFn: () => decide({ type: "reject" }) });
  const links = useQuery(linksQuery).data?.connections;
  // Asked anew, since the card may have waited past the time that was next when it was made.
  const next = useQuery(previewQuery(schedule.cron, schedule.timezone)).data?.next_run_date;

  function confirm(values: Values) {
    const [{ name, args }] = action_requests;
    const deliver_to = links ? values.text("deliver_to") : schedule.deliver_to;
    return deliver_to === schedule.deliver_to
      ? decide({ type: "approve" })
      : decide({ type: "edit", edited_action: { name, args: { ...args, deliver_to } } });
  }

  const first = schedule.timezone === OWN_ZONE ? "First run: {time}" : "First run: {time}, your time";
  return (
    <Form
      submit={t("Make the schedule")}
      actions={<Button onClick={() => rejecting.mutate()}>{t("Reject")}</Button>}
      onSubmit={confirm}
    >
      <Verbatim label={t("Each time, the agent will do this")} text={schedule.prompt} />
      <div className="wrap-anywhere">
        <p className="font-medium">
          {inWords(schedule.cron) ?? schedule.cron} · {schedule.timezone}
        </p>
        {next && <p className="text-muted">{t(first, { time: formatMoment(next) })}</p>}
        {schedule.agent_name && (
          <p className="text-muted">{t("Agent: {name}", { name: schedule.agent_name })}</p>
        )}
        <p className="text-muted">
          {t("Each result arrives as a new chat. You can change or stop it in Settings.")}
        </p>
      </div>
      {links && <DeliveryField links={links} initial={schedule.deliver_to} />}
      <Failure error={rejecting.error} />
    </Form>
  );
}
