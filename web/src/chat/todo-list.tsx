import clsx from "clsx";
import { Circle, CircleCheck, CircleDot, ListChecks } from "lucide-react";
import { t } from "~/lib/i18n";
import { Disclosure } from "~/ui/disclosure";
import { Scroller } from "~/ui/scroller";
import type { Todo } from "./messages";

const MARKS = {
  pending: { icon: Circle, label: t("To do") },
  in_progress: { icon: CircleDot, label: t("In progress") },
  completed: { icon: CircleCheck, label: t("Done") },
};

export function TodoList({ todos, isWorking }: { todos: Todo[]; isWorking: boolean }) {
  if (!todos.length) return null;
  const done = todos.filter(({ status }) => status === "completed").length;
  const summary = (
    <>
      <ListChecks />
      <span className="font-medium text-ink">{t("Plan")}</span>{" "}
      {t("{done} of {total} done", { done, total: todos.length })}
    </>
  );
  return (
    <Disclosure
      summary={summary}
      opensByItself={isWorking && done < todos.length}
      className="rounded-2xl border bg-side px-4 py-1"
    >
      <Scroller className="max-h-[25dvh]">
        <ol aria-label={t("Plan")} className="pb-2">
          {todos.map(({ content, status }, index) => {
            const { icon: Icon, label } = MARKS[status];
            return (
              <li
                // biome-ignore lint/suspicious/noArrayIndexKey: two steps may read the same
                key={index}
                className={clsx("flex gap-2 py-1", status === "in_progress" ? "font-medium" : "text-muted")}
              >
                <Icon
                  role="img"
                  aria-label={label}
                  className={clsx("mt-0.5", status !== "pending" && "text-accent")}
                />
                <span className="min-w-0 wrap-anywhere">{content}</span>
              </li>
            );
          })}
        </ol>
      </Scroller>
    </Disclosure>
  );
}
