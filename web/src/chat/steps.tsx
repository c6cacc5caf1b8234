import clsx from "clsx";
import { Brain, CircleAlert, ListTree } from "lucide-react";
import { createContext, type ReactNode, use } from "react";
import { t } from "~/lib/i18n";
import { Markdown } from "~/markdown/markdown";
import { Spinner } from "~/ui/button";
import { Disclosure } from "~/ui/disclosure";
import { Scroller } from "~/ui/scroller";
import { type CallStatus, liveCalls, type Pause, reportedCalls, type ShownCall, shownCall } from "./calls";
import { argumentText, type ToolCall } from "./messages";
import { describe } from "./tools";
import type { TurnState } from "./turn";
import type { CallStep, Step } from "./turns";
import type { Delegated } from "./use-live-run";

/** What the steps that have no result yet are shown by. */
export const ProgressContext = createContext<Pause & { delegated: Delegated }>({
  interrupts: [],
  delegated: {},
});

const NOTES: Partial<Record<CallStatus, string>> = {
  failed: t("Failed"),
  rejected: t("Rejected"),
  stopped: t("Stopped, perhaps partly done"),
  waiting: t("Waiting"),
  unfinished: t("Not finished"),
};

const NESTED = "ml-[7px] border-l pl-4";
const MOST_UNFOLDED = 3;

export function Steps({ steps, state, isLast }: { steps: Step[]; state: TurnState; isLast: boolean }) {
  const isCurrent = isLast && (state === "working" || state === "waiting");
  const rows = steps.map((step) =>
    step.kind === "reasoning" ? (
      <Reasoning
        key={step.id}
        text={step.text}
        isLive={isCurrent && state === "working" && step === steps.at(-1)}
      />
    ) : (
      <Call key={step.id} step={step} state={state} />
    ),
  );
  // One tree either way, so that a step that was opened stays open when the list grows.
  return (
    <Disclosure
      isFixed={isCurrent || steps.length <= MOST_UNFOLDED}
      summary={
        <>
          <ListTree />
          {t("{count} steps", { count: steps.length })}
        </>
      }
    >
      <div className={clsx(!isCurrent && steps.length > MOST_UNFOLDED && NESTED)}>{rows}</div>
    </Disclosure>
  );
}

function Reasoning({ text, isLive }: { text: string; isLive: boolean }) {
  const summary = (
    <>
      {isLive ? <Spinner /> : <Brain />}
      {isLive ? t("Thinking") : t("Reasoning")}
    </>
  );
  return (
    <Disclosure summary={summary} opensByItself={isLive}>
      <div className={clsx(NESTED, "my-1 text-muted")}>
        <Markdown text={text} isStreaming={isLive} isSmall />
      </div>
    </Disclosure>
  );
}

function Call({ step, state }: { step: CallStep; state: TurnState }) {
  const progress = use(ProgressContext);
  const call = shownCall(step, state, progress);
  if (call.name !== "task") return <CallRow call={call} />;

  const reported = step.result?.artifact?.steps;
  const live = step.result || state === "past" ? undefined : progress.delegated[step.call.id];
  const calls = reported ? reportedCalls(reported, call.status) : liveCalls(live ?? [], state, progress);
  return (
    <CallRow call={call} opensByItself={call.status === "running"}>
      <p className="line-clamp-6 whitespace-pre-wrap text-muted wrap-anywhere">
        {String(call.args.prompt ?? "")}
      </p>
      <ol>
        {calls.map((inner, index) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: the list only grows
          <li key={index}>
            <CallRow call={inner} />
          </li>
        ))}
      </ol>
      {call.result && call.status !== "stopped" && <Markdown text={call.result} isSmall />}
    </CallRow>
  );
}

interface CallRowProps {
  call: ShownCall;
  opensByItself?: boolean;
  /** In place of its arguments and result. */
  children?: ReactNode;
}

function CallRow({ call, opensByItself, children }: CallRowProps) {
  const { icon: Icon, label, detail } = describe(call);
  const hasFailed = call.status === "failed";
  const note = [call.isEdited && t("Changed by you"), NOTES[call.status]].filter(Boolean).join(" · ");
  const summary = (
    <>
      {call.status === "running" ? (
        <Spinner />
      ) : hasFailed ? (
        <CircleAlert className="text-danger" />
      ) : (
        <Icon />
      )}
      <span className="flex min-w-0 flex-wrap items-baseline gap-x-2">
        <span className="flex min-w-0 gap-2">
          <span className={clsx("font-medium", detail ? "shrink-0" : "truncate")}>{label}</span>{" "}
          {detail && <span className="truncate">{detail}</span>}
        </span>{" "}
        {note && <span className={clsx("text-xs", hasFailed && "text-danger")}>{note}</span>}
      </span>
    </>
  );
  return (
    <Disclosure summary={summary} opensByItself={opensByItself}>
      <div className={clsx(NESTED, "my-1 flex flex-col gap-2")}>
        {children ?? (
          <>
            <Arguments args={call.args} />
            {call.result !== undefined && call.status !== "stopped" && (
              <Verbatim label={t("Result")} text={call.result} />
            )}
          </>
        )}
      </div>
    </Disclosure>
  );
}

export function Arguments({ args }: { args: ToolCall["args"] }) {
  return Object.entries(args).map(([name, value]) => (
    <Verbatim key={name} label={name} text={argumentText(value)} />
  ));
}

export function Verbatim({ label, text }: { label: string; text: string }) {
  return (
    <div className="min-w-0 rounded-lg bg-soft">
      <p className="px-3 pt-2 text-xs text-muted">{label}</p>
      <Scroller className="max-h-64 px-3 pt-1 pb-2">
        <pre className="text-xs leading-5 whitespace-pre-wrap wrap-anywhere">{text}</pre>
      </Scroller>
    </div>
  );
}
