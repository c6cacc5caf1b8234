import type { UseQueryResult } from "@tanstack/react-query";
import clsx from "clsx";
import { CircleAlert, CircleCheck, Info, type LucideIcon, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import { ApiError, detailsOf } from "~/lib/api";
import { sentences, t } from "~/lib/i18n";
import { Button, Spinner } from "./button";
import { Disclosure } from "./disclosure";

const TONES = {
  neutral: "bg-soft text-muted",
  good: "bg-accent-soft text-accent",
  warning: "bg-warning-soft text-warning",
  danger: "bg-danger-soft text-danger",
};
const ICONS = { neutral: Info, good: CircleCheck, warning: TriangleAlert, danger: CircleAlert };

export type Tone = keyof typeof TONES;

export function Badge({ tone = "neutral", children }: { tone?: Tone; children: ReactNode }) {
  return (
    <span
      className={clsx("shrink-0 rounded-full px-2 py-0.5 text-xs font-medium whitespace-nowrap", TONES[tone])}
    >
      {children}
    </span>
  );
}

export function Notice({
  tone = "neutral",
  action,
  children,
}: {
  tone?: Tone;
  action?: ReactNode;
  children: ReactNode;
}) {
  const Icon = ICONS[tone];
  return (
    <div
      role={tone === "danger" ? "alert" : "status"}
      className={clsx("flex flex-wrap items-center justify-end gap-3 rounded-xl px-3.5 py-3", TONES[tone])}
    >
      <div className="flex min-w-0 grow basis-56 gap-2.5">
        <Icon className="mt-0.5" />
        <div className="min-w-0 text-ink wrap-anywhere">{children}</div>
      </div>
      {action && <div className="flex gap-2 text-ink">{action}</div>}
    </div>
  );
}

/** A library's or a provider's own words, for whoever has to look into a failure. */
export function FailureDetails({ details }: { details?: string | null }) {
  return (
    details && (
      <Disclosure summary={t("Technical details")}>
        <p className="font-mono text-xs whitespace-pre-wrap text-muted">{details}</p>
      </Disclosure>
    )
  );
}

interface FailureProps {
  error: Error | null;
  /** The label of the field at fault. */
  label?: string;
  retry?: () => void;
}

/** Whether the request itself is at fault, so that trying it again cannot help. */
const isFinal = (error: Error) => error instanceof ApiError && [413, 415, 422].includes(error.status);

export function Failure({ error, label, retry }: FailureProps) {
  return (
    error && (
      <Notice
        tone="danger"
        action={retry && !isFinal(error) && <Button onClick={() => retry()}>{t("Try again")}</Button>}
      >
        {sentences(label && t("Please check “{label}”.", { label }), error.message)}
        {detailsOf(error) && <p className="mt-1 text-xs text-muted">{detailsOf(error)}</p>}
      </Notice>
    )
  );
}

export function Loading() {
  return (
    <div role="status" aria-label={t("Loading")} className="flex justify-center p-10 text-muted">
      <Spinner />
    </div>
  );
}

export function Loaded<T>({
  query,
  children,
}: {
  query: UseQueryResult<T>;
  children: (data: T) => ReactNode;
}) {
  if (query.data !== undefined) return children(query.data);
  return query.error ? <Failure error={query.error} retry={query.refetch} /> : <Loading />;
}

export function Empty({
  icon: Icon,
  title,
  children,
}: {
  icon: LucideIcon;
  title: string;
  children?: ReactNode;
}) {
  return (
    <div className="flex flex-col items-center gap-1.5 px-6 py-12 text-center">
      <span className="mb-2 rounded-xl bg-soft p-3 text-muted">
        <Icon className="size-5" />
      </span>
      <p className="font-medium">{title}</p>
      <div className="max-w-sm text-muted">{children}</div>
    </div>
  );
}
