import clsx from "clsx";
import { Brain, CircleAlert, ListTree } from "lucide-react";
import { createContext, type ReactNode, use } from "react";
import { t } from "~/lib/i18n";
import { Markdown } from "~/markdown/markdown";
import { Spinner } from "~/ui/button";
import { Disclosure } from "~/ui/disclosure";
import { Scroller } from "~/ui/scroller";
import { argumentText, type Message, type ToolCall, textOf } from "./messages";
import { describe } from "./tools";
import type { TurnState } from "./turn";
import type { Step } from "./turns";
import type { Delegated } from "./use-live-run";

export const DelegatedContext = createContext<Delegated>({});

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
      <Call key={step.id} call={step.call} result={step.result} state={state} />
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

function CallLine({ call, icon }: { call: Omit<ToolCall, "id">; icon?: ReactNode }) {
  const { icon: Icon, label, detail } = describe(call);
  return (
    <>
      {icon || <Icon />}
      <span className={clsx("font-medium", detail ? "shrink-0" : "truncate")}>{label}</span>{" "}
      {detail && <span className="truncate">{detail}</span>}
    </>
  );
}

function Call({ call, result, state }: { call: ToolCall; result?: Message; state: TurnState }) {
  const isRunning = !result && state === "working";
  const hasFailed = result?.status === "error";
  const note = hasFailed
    ? t("Failed")
    : !result && !isRunning && (state === "waiting" ? t("Waiting") : t("Not finished"));
  const summary = (
    <>
      <CallLine
        call={call}
        icon={isRunning ? <Spinner /> : hasFailed && <CircleAlert className="text-danger" />}
      />{" "}
      {note && <span className={clsx("shrink-0 text-xs", hasFailed && "text-danger")}>{note}</span>}
    </>
  );
  return (
    <Disclosure summary={summary} opensByItself={isRunning && call.name === "task"}>
      <div className={clsx(NESTED, "my-1 flex flex-col gap-2")}>
        {call.name === "task" ? (
          <SubAgent call={call} result={result} />
        ) : (
          <>
            <Arguments args={call.args} />
            {result && <Verbatim label={t("Result")} text={textOf(result)} />}
          </>
        )}
      </div>
    </Disclosure>
  );
}

function SubAgent({ call, result }: { call: ToolCall; result?: Message }) {
  const live = use(DelegatedContext)[call.id];
  const calls = result?.artifact?.steps ?? live ?? [];
  return (
    <>
      <p className="line-clamp-6 whitespace-pre-wrap text-muted wrap-anywhere">
        {String(call.args.prompt ?? "")}
      </p>
      <ol>
        {calls.map((step, index) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: the list only grows
          <li key={index} className="flex items-center gap-2 py-1 text-muted">
            <CallLine call={step} />
          </li>
        ))}
      </ol>
      {result && <Markdown text={textOf(result)} isSmall />}
    </>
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
