// The cards of a run that has paused for the user.

import type { Interrupt } from "@langchain/langgraph-sdk";
import { useMutation } from "@tanstack/react-query";
import { CalendarClock, type LucideIcon, MessageCircleQuestion, ShieldQuestion } from "lucide-react";
import { lazy, type ReactNode, Suspense } from "react";
import { t } from "~/lib/i18n";
import { useSessionState } from "~/lib/stored";
import { Markdown } from "~/markdown/markdown";
import { Button } from "~/ui/button";
import { CancelButton } from "~/ui/dialog";
import { Field, Form, type Values } from "~/ui/form";
import { Failure } from "~/ui/notice";
import { discardFormDraft } from "~/ui/use-form-draft";
import { isApproval } from "./calls";
import { argumentText, type ToolCall } from "./messages";
import type { ScheduleQuestion } from "./schedule-proposal";
import { Arguments, Verbatim } from "./steps";

const ScheduleProposal = lazy(() => import("./schedule-proposal"));

interface Clarification {
  type: "clarification";
  question: string;
  context?: string | null;
  options?: string[] | null;
  fields?: { name?: unknown; label?: unknown }[] | null;
}

interface AnswerProps {
  /** Under which a card keeps what is typed into it. */
  draftKey: string;
  onAnswer: (answer: unknown) => Promise<unknown>;
}

const isClarification = (value: unknown): value is Clarification =>
  (value as Clarification)?.type === "clarification";

const isSchedule = (value: unknown): value is ScheduleQuestion =>
  isApproval(value) && value.action_requests[0].name === "create_schedule" && "schedule" in value;

export function clarificationsIn(interrupts: Interrupt[]) {
  return interrupts.flatMap(({ id, value }) => (id && isClarification(value) ? [{ id }] : []));
}

interface InterruptCardProps extends Pick<AnswerProps, "onAnswer"> {
  interrupt: Interrupt;
  /** While the answer to this or another card is acted on. */
  isLocked: boolean;
}

export function InterruptCard({ interrupt: { id, value }, isLocked, onAnswer }: InterruptCardProps) {
  const props = { draftKey: `interrupt:${id}`, onAnswer };
  return (
    <fieldset disabled={isLocked} className="min-w-0 disabled:opacity-60">
      {isClarification(value) ? (
        <ClarificationCard asked={value} {...props} />
      ) : isSchedule(value) ? (
        <Card icon={CalendarClock} title={t("Make this schedule?")}>
          <Suspense>
            <ScheduleProposal asked={value} onAnswer={onAnswer} />
          </Suspense>
        </Card>
      ) : isApproval(value) ? (
        <ApprovalCard call={value.action_requests[0]} {...props} />
      ) : (
        <OtherCard value={value} {...props} />
      )}
    </fieldset>
  );
}

function OtherCard({ value, draftKey, onAnswer }: AnswerProps & { value: unknown }) {
  return (
    <Card icon={MessageCircleQuestion} title={t("A question for you")}>
      {typeof value === "string" ? (
        <Markdown text={value} />
      ) : (
        <Verbatim label="JSON" text={JSON.stringify(value, null, 2)} />
      )}
      <Form
        submit={t("Send the answer")}
        draftKey={draftKey}
        onSubmit={(values) => onAnswer(values.raw("answer"))}
      >
        <Field label={t("Your answer")}>
          <input name="answer" autoComplete="off" pattern=".*\S.*" required />
        </Field>
      </Form>
    </Card>
  );
}

function Card({ icon: Icon, title, children }: { icon: LucideIcon; title: string; children: ReactNode }) {
  return (
    <section
      aria-label={title}
      className="flex animate-appear flex-col gap-3 rounded-2xl border border-edge bg-raised p-4 shadow-card"
    >
      <h2 className="flex items-center gap-2 font-medium text-accent wrap-anywhere">
        <Icon />
        {title}
      </h2>
      {children}
    </section>
  );
}

function ClarificationCard({ asked, draftKey, onAnswer }: AnswerProps & { asked: Clarification }) {
  const picking = useMutation({ mutationFn: onAnswer });
  const labels = (asked.fields ?? []).map((field, index) => String(field.label ?? field.name ?? index + 1));

  async function sendFilledIn(values: Values) {
    if (!labels.some((_, index) => values.text(`${index}`)))
      throw new Error(t("Fill in at least one field."));
    await onAnswer(labels.map((label, index) => `${label}: ${values.raw(`${index}`)}`).join("\n"));
  }

  return (
    <Card icon={MessageCircleQuestion} title={t("A question for you")}>
      <div>
        <Markdown text={asked.question} />
        {asked.context && <p className="text-muted">{asked.context}</p>}
      </div>
      {!!asked.options?.length && (
        <div className="flex flex-col gap-1.5">
          {[...new Set(asked.options)].map((option) => (
            <button
              key={option}
              type="button"
              onClick={(event) => event.detail < 2 && picking.mutate(option)}
              className="rounded-xl border px-3.5 py-2.5 text-left wrap-anywhere hover:border-accent hover:bg-accent-soft"
            >
              {option}
            </button>
          ))}
        </div>
      )}
      <Failure error={picking.error} />
      {labels.length > 0 ? (
        <Form submit={t("Send the answer")} draftKey={draftKey} onSubmit={sendFilledIn}>
          {labels.map((label, index) => (
            <Field key={label} label={label}>
              <input name={`${index}`} autoComplete="off" />
            </Field>
          ))}
        </Form>
      ) : (
        <p className="text-xs text-muted">
          {asked.options?.length ? t("Or type your own answer below.") : t("Type your answer below.")}
        </p>
      )}
    </Card>
  );
}

function ApprovalCard({ call, draftKey, onAnswer }: AnswerProps & { call: Omit<ToolCall, "id"> }) {
  const [mode, setMode] = useSessionState<"edit" | "reject">(draftKey);
  const decide = (decision: object) => onAnswer({ decisions: [decision] });
  const allowing = useMutation({ mutationFn: () => decide({ type: "approve" }) });

  function closeForm() {
    discardFormDraft(draftKey);
    setMode(null);
  }

  const cancel = <CancelButton onClick={closeForm} />;
  const given = Object.entries(call.args);

  /** Text is edited as text, and anything else as JSON. */
  async function allowEdited(values: Values) {
    const args = given.map(([name, value]) => {
      try {
        return [name, typeof value === "string" ? values.raw(name) : JSON.parse(values.raw(name))];
      } catch {
        throw new Error(t("{name} is not valid JSON.", { name }));
      }
    });
    await decide({ type: "edit", edited_action: { name: call.name, args: Object.fromEntries(args) } });
  }

  return (
    <Card icon={ShieldQuestion} title={t("Allow {name} to run?", { name: call.name })}>
      {mode !== "edit" && <Arguments args={call.args} />}
      {mode === "edit" && (
        <Form submit={t("Allow with changes")} actions={cancel} draftKey={draftKey} onSubmit={allowEdited}>
          {given.map(([name, value], index) => (
            <Field key={name} label={name}>
              <textarea
                ref={index ? undefined : focus}
                name={name}
                defaultValue={argumentText(value)}
                spellCheck={false}
                className="field-sizing-content max-h-64 font-mono"
              />
            </Field>
          ))}
        </Form>
      )}
      {mode === "reject" && (
        <Form
          submit={t("Reject")}
          isDestructive
          actions={cancel}
          draftKey={draftKey}
          onSubmit={(values) => decide({ type: "reject", message: values.text("reason") })}
        >
          <Field label={t("What should the agent do instead? (optional)")}>
            <input ref={focus} name="reason" autoComplete="off" />
          </Field>
        </Form>
      )}
      {!mode && <Failure error={allowing.error} />}
      {!mode && (
        <div className="flex justify-end gap-2">
          {given.length > 0 && (
            <Button look="quiet" onClick={() => setMode("edit")}>
              {t("Edit")}
            </Button>
          )}
          <Button onClick={() => setMode("reject")}>{t("Reject")}</Button>
          <Button look="primary" onClick={() => allowing.mutate()}>
            {t("Allow")}
          </Button>
        </div>
      )}
    </Card>
  );
}

function focus(element: HTMLElement | null) {
  element?.focus();
}
