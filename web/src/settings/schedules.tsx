import type { Cron } from "@langchain/langgraph-sdk";
import { useQuery } from "@tanstack/react-query";
import cronstrue from "cronstrue";
import type { CronOut } from "~/lib/schemas";
import "cronstrue/locales/zh_CN";
import { CalendarClock } from "lucide-react";
import { useState } from "react";
import { refresh, useAction } from "~/lib/cache";
import { agentsQuery } from "~/lib/catalog";
import { formatMoment } from "~/lib/format";
import { language, t } from "~/lib/i18n";
import { client, LEAD_AGENT } from "~/lib/langgraph";
import { FormDialog } from "~/ui/dialog";
import { Field, Switch, type Values } from "~/ui/form";
import { Badge, Empty, Loaded } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { AddButton, RowMenu } from "./parts";

type Schedule = Cron & Partial<Pick<CronOut, "last_error">>;

const CRONS = ["crons"];
const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** The last three fields of a cron expression. */
const REPEATS: Record<string, string> = {
  "* * *": t("Every day"),
  "* * 1-5": t("Every weekday"),
  "* * 1": t("Every Monday"),
  "1 * *": t("On the first of each month"),
};

function inWords(schedule: string) {
  try {
    return cronstrue.toString(schedule, { locale: language === "zh" ? "zh_CN" : "en", verbose: true });
  } catch {
    return undefined;
  }
}

/** Undefined for one made through the API with some other input, which is then left as it is. */
function promptOf(cron: Cron) {
  const messages = (cron.payload.input as { messages?: { content?: unknown }[] } | null)?.messages;
  const content = messages?.length === 1 && messages[0]?.content;
  return typeof content === "string" ? content : undefined;
}

export function ScheduleSettings() {
  const query = useQuery({
    queryKey: CRONS,
    queryFn: (): Promise<Schedule[]> => client.crons.search({ limit: 1000 }),
  });
  const switching = useAction(
    ({ cron_id, enabled }: Cron) => client.crons.update(cron_id, { enabled }),
    CRONS,
  );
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
            {crons.map((cron) => {
              const name = promptOf(cron)?.slice(0, 120) ?? cron.cron_id;
              const next =
                cron.next_run_date && t("Next: {time}", { time: formatMoment(cron.next_run_date) });
              return (
                <Row
                  key={cron.cron_id}
                  title={name}
                  badges={!cron.enabled && <Badge>{t("Paused")}</Badge>}
                  detail={[
                    inWords(cron.schedule) ?? cron.schedule,
                    cron.timezone !== OWN_ZONE && cron.timezone,
                    next,
                  ]
                    .filter(Boolean)
                    .join(" · ")}
                  more={cron.last_error && <p className="text-danger wrap-anywhere">{cron.last_error}</p>}
                >
                  <RowMenu
                    name={name}
                    editor={(close) => <ScheduleDialog cron={cron} onClose={close} />}
                    warning={t("Its chats are kept.")}
                    onDelete={() => client.crons.delete(cron.cron_id).then(() => refresh(CRONS))}
                  />
                  <Switch
                    label={name}
                    isOn={cron.enabled}
                    onChange={(enabled) => switching.mutate({ ...cron, enabled })}
                  />
                </Row>
              );
            })}
          </Rows>
        )}
      </Loaded>
    </Section>
  );
}

function ScheduleDialog({ cron, onClose }: { cron?: Cron; onClose: () => void }) {
  const agents = useQuery(agentsQuery).data ?? [];
  const timezone = cron?.timezone ?? OWN_ZONE;
  const hasPrompt = !cron || promptOf(cron) !== undefined;

  async function save(values: Values) {
    const input = hasPrompt ? { messages: [{ role: "user", content: values.raw("prompt") }] } : undefined;
    const fields = { input, schedule: values.raw("schedule").trim(), timezone };
    await (cron
      ? client.crons.update(cron.cron_id, fields)
      : client.crons.create(values.text("agent") ?? LEAD_AGENT, { ...fields, onRunCompleted: "keep" }));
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
          <textarea name="prompt" rows={4} defaultValue={cron && promptOf(cron)} required />
        </Field>
      )}
      {!cron && agents.length > 0 && (
        <Field label={t("Agent")}>
          <select name="agent">
            <option value="">Sika</option>
            {agents.map(({ assistant_id, name }) => (
              <option key={assistant_id} value={assistant_id}>
                {name}
              </option>
            ))}
          </select>
        </Field>
      )}
      <When initial={cron?.schedule ?? "0 9 * * *"} timezone={timezone} />
    </FormDialog>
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
          <input type="time" value={time} onChange={(event) => setTime(event.target.value)} required />
        </Field>
      ) : (
        <Field label={t("Cron expression")}>
          <input
            value={typed}
            onChange={(event) => setTyped(event.target.value)}
            className="font-mono"
            required
          />
        </Field>
      )}
      <input type="hidden" name="schedule" value={schedule} />
      <p className="col-span-2 text-xs text-muted">
        {inWords(schedule) ?? t("Five fields: minute, hour, day, month and weekday.")} · {timezone}
      </p>
    </div>
  );
}
