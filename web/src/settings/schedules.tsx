import { useQuery } from "@tanstack/react-query";
import { CalendarClock } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { api, type Refined } from "~/lib/api";
import { refresh, useAction } from "~/lib/cache";
import { agentsQuery } from "~/lib/catalog";
import { formatMoment, OWN_ZONE } from "~/lib/format";
import { type Phrase, sentences, t } from "~/lib/i18n";
import { LEAD_AGENT_ID, type Run } from "~/lib/langgraph";
import { REFUSALS } from "~/lib/refusals";
import { causeOf } from "~/lib/run-errors";
import type { AgentOut, CronOut, DeliveryError, RunSummary } from "~/lib/schemas";
import { StatusBadge } from "~/runs/status";
import { FormDialog } from "~/ui/dialog";
import { Field, Switch, type Values } from "~/ui/form";
import { Badge, Empty, FailureDetails, Loaded } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { linksQuery } from "./channel-link";
import { AddButton, RowMenu } from "./parts";
import { DeliveryField, inWords, nameOfLink, previewQuery } from "./schedule-parts";

type LastRun = Refined<RunSummary, Pick<Run, "error">>;
type Cron = Refined<
  CronOut,
  { last_run: LastRun | null; last_error_params: Record<string, string | number> | null }
>;

const CRONS = ["crons"];

const pathOf = (cron: Cron) => `/runs/crons/${cron.cron_id}`;

/** The last three fields of a cron expression. */
const REPEATS: Record<string, string> = {
  "* * *": t("Every day"),
  "* * 1-5": t("Every weekday"),
  "* * 1": t("Every Monday"),
  "1 * *": t("On the first of each month"),
};

const UNLINKED: Phrase = "Its results are no longer sent to a chat app, since the link was removed.";

/** Why a result was not sent, by the error's code. */
const NOT_DELIVERED: Record<string, Phrase> = {
  link_removed: UNLINKED,
  link_not_found: UNLINKED,
  account_disabled: "Its last result was not sent, since your account was disabled.",
  channel_disabled: "Its last result was not sent, since the bot is switched off.",
  platform_refused: "The chat app refused its last result. Have you blocked the bot?",
  platform_unreachable: "Its last result was not sent, since the chat app could not be reached for a day.",
};

/** Undefined for one made through the API with some other input, which is then left as it is. */
function promptOf(cron: Cron) {
  const messages = (cron.payload.input as { messages?: { content?: unknown }[] } | null)?.messages;
  const content = messages?.length === 1 && messages[0]?.content;
  return typeof content === "string" ? content : undefined;
}

export function ScheduleSettings() {
  const query = useQuery({
    queryKey: CRONS,
    queryFn: () => api.post<Cron[]>("/runs/crons/search", { limit: 1000 }),
    refetchInterval: 5000,
  });
  return (
    <Section
      title={t("Scheduled runs")}
      about={t("The agent does these by itself. Each answer arrives as a new chat.")}
      action={<AddButton label={t("New schedule")} editor={(close) => <ScheduleDialog onClose={close} />} />}
    >
      <Loaded query={query}>
        {(crons) => (
          <Rows
            empty={
              <Empty icon={CalendarClock} title={t("Nothing is scheduled")}>
                {t("Try a digest of the news every morning.")}
              </Empty>
            }
          >
            {crons.map((cron) => (
              <ScheduleRow key={cron.cron_id} cron={cron} />
            ))}
          </Rows>
        )}
      </Loaded>
    </Section>
  );
}

function ScheduleRow({ cron }: { cron: Cron }) {
  const agent = useQuery(agentsQuery).data?.find((one) => one.assistant_id === cron.assistant_id);
  const link = useQuery(linksQuery).data?.connections.find(({ id }) => id === cron.deliver_to);
  const switching = useAction((enabled: boolean) => api.patch(pathOf(cron), { enabled }), CRONS);
  const name = promptOf(cron)?.trim().slice(0, 120) || t("Set through the API");
  const facts = [
    agent?.name,
    inWords(cron.schedule) ?? cron.schedule,
    cron.timezone !== OWN_ZONE && cron.timezone,
    link && t("Sent to {name}", { name: nameOfLink(link) }),
  ];
  return (
    <Row
      title={name}
      badges={!cron.enabled && <Badge>{t("Paused")}</Badge>}
      detail={facts.filter(Boolean).join(" · ")}
      more={
        <>
          {cron.next_run_date && (
            <p className="text-muted">{t("Next: {time}", { time: formatMoment(cron.next_run_date) })}</p>
          )}
          {cron.last_error && <WhyNotRun cron={cron} />}
          {cron.delivery_error && <WhyNotDelivered error={cron.delivery_error} />}
          {cron.last_run && <LastRunLine run={cron.last_run} />}
        </>
      }
    >
      <RowMenu
        name={name}
        editor={(close) => <ScheduleDialog cron={cron} onClose={close} />}
        warning={t("Its chats are kept.")}
        onDelete={() => api.delete(pathOf(cron)).then(() => refresh(CRONS))}
      />
      <Switch label={name} isOn={cron.enabled} onChange={switching.mutate} />
    </Row>
  );
}

function WhyNotRun({ cron }: { cron: Cron }) {
  const cause = REFUSALS[cron.last_error_code ?? ""];
  if (cron.last_error_code === "assistant_deleted")
    return <p className="text-danger">{t("Its agent was deleted. Give it another, then switch it on.")}</p>;
  return (
    <div>
      <p className="text-danger wrap-anywhere">
        {sentences(
          t("It could not start when it was last due."),
          cause && t(cause, cron.last_error_params ?? {}),
        )}
      </p>
      {!cause && <FailureDetails details={cron.last_error} />}
    </div>
  );
}

function WhyNotDelivered({ error }: { error: DeliveryError }) {
  const cause = NOT_DELIVERED[error.code];
  return (
    <div>
      <p className="text-danger wrap-anywhere">
        {t(cause ?? "Its last result could not be sent to the chat app.")}
      </p>
      {(!cause || error.code.startsWith("platform_")) && <FailureDetails details={error.message} />}
    </div>
  );
}

function LastRunLine({ run }: { run: LastRun }) {
  return (
    <div className="flex flex-wrap items-center gap-x-2 gap-y-1">
      <span className="text-muted">{t("Last run: {time}", { time: formatMoment(run.created_at) })}</span>
      <StatusBadge status={run.status} />
      {run.error && <span className="text-danger">{causeOf(run.error)}</span>}
      <Link to={`/chat/${run.thread_id}`} className="text-accent underline underline-offset-2">
        {t("Open its chat")}
      </Link>
    </div>
  );
}

function ScheduleDialog({ cron, onClose }: { cron?: Cron; onClose: () => void }) {
  const timezone = cron?.timezone ?? OWN_ZONE;
  const hasPrompt = !cron || promptOf(cron) !== undefined;
  const catalog = useQuery(agentsQuery);
  const links = useQuery(linksQuery);
  // A draft is put back as the form opens, so its choices have to be there by then.
  if (catalog.isPending || links.isPending) return null;

  async function save(values: Values) {
    const fields = {
      input: hasPrompt ? { messages: [{ role: "user", content: values.raw("input") }] } : undefined,
      assistant_id: values.text("assistant_id") ?? undefined,
      schedule: values.raw("schedule").trim(),
      timezone,
      deliver_to: links.data && values.text("deliver_to"),
    };
    await (cron
      ? api.patch(pathOf(cron), fields)
      : api.post("/runs/crons", { ...fields, on_run_completed: "keep" }));
    await refresh(CRONS);
  }

  return (
    <FormDialog
      title={cron ? t("Edit the schedule") : t("New schedule")}
      submit={t("Save")}
      onSubmit={save}
      onClose={onClose}
    >
      {hasPrompt && (
        <Field label={t("What should the agent do?")}>
          <textarea name="input" rows={4} defaultValue={cron && promptOf(cron)} required />
        </Field>
      )}
      {catalog.data && <AgentField cron={cron} agents={catalog.data} />}
      <When initial={cron?.schedule ?? "0 9 * * *"} timezone={timezone} />
      {links.data && <DeliveryField links={links.data.connections} initial={cron?.deliver_to} />}
    </FormDialog>
  );
}

/** Left out where there is nothing to choose from. */
function AgentField({ cron, agents }: { cron?: Cron; agents: AgentOut[] }) {
  const options = new Map([
    [LEAD_AGENT_ID, "Sika"],
    ...agents.map(({ assistant_id, name }) => [assistant_id, name] as const),
  ]);
  if (cron && !options.has(cron.assistant_id)) {
    const isGone = /^assistant_(deleted|not_found)$/.test(cron.last_error_code ?? "");
    options.set(cron.assistant_id, isGone ? t("Pick an agent") : t("Set through the API"));
  }
  if (options.size < 2) return null;
  return (
    <Field label={t("Agent")}>
      <select name="assistant_id" defaultValue={cron?.assistant_id}>
        {[...options].map(([id, name]) => (
          <option key={id} value={id}>
            {name}
          </option>
        ))}
      </select>
    </Field>
  );
}

/** Gives the form a `schedule`, from a time of day or as it is typed. */
function When({ initial, timezone }: { initial: string; timezone: string }) {
  const [, minute = "0", hour = "9", days = ""] = initial.match(/^(\d+) (\d+) (.+)$/) ?? [];
  const [repeat, setRepeat] = useState(days in REPEATS ? days : "");
  const [time, setTime] = useState(`${hour.padStart(2, "0")}:${minute.padStart(2, "0")}`);
  const [typed, setTyped] = useState(initial);
  const schedule = repeat ? `${time.split(":").map(Number).reverse().join(" ")} ${repeat}` : typed;
  return (
    <div className="grid grid-cols-2 gap-x-3 gap-y-2">
      <Field label={t("Repeat")}>
        <select
          name="repeat"
          value={repeat}
          onChange={(event) => {
            setTyped(schedule);
            setRepeat(event.target.value);
          }}
        >
          {Object.entries(REPEATS).map(([value, label]) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
          <option value="">{t("Custom")}</option>
        </select>
      </Field>
      {repeat ? (
        <Field key="time" label={t("Time")}>
          <input
            name="time"
            type="time"
            value={time}
            onChange={(event) => setTime(event.target.value)}
            required
          />
        </Field>
      ) : (
        <Field label={t("Cron expression")}>
          <input
            name="schedule"
            value={typed}
            onChange={(event) => setTyped(event.target.value)}
            className="font-mono"
            required
          />
        </Field>
      )}
      {repeat && <input type="hidden" name="schedule" value={schedule} />}
      <Preview schedule={schedule.trim()} timezone={timezone} />
    </div>
  );
}

/** The server is asked, since the library that words a schedule also words some that cannot be saved. */
function Preview({ schedule, timezone }: { schedule: string; timezone: string }) {
  const { data, error } = useQuery(previewQuery(schedule, timezone));
  const next = data && t("Next: {time}", { time: formatMoment(data.next_run_date) });
  return (
    <p className="col-span-2 min-h-8 text-xs text-muted">
      {next ? [inWords(schedule), timezone, next].filter(Boolean).join(" · ") : error?.message}
    </p>
  );
}
