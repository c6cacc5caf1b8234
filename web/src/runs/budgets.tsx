// The budgets and the quota that a user is held to, as they see them.

import { useQuery } from "@tanstack/react-query";
import clsx from "clsx";
import { useEffect } from "react";
import { AUTH, api } from "~/lib/api";
import { formatBytes } from "~/lib/format";
import { locale, sentences, t } from "~/lib/i18n";
import type { BudgetOut, DiskUsage, OwnBudgets } from "~/lib/schemas";
import { Notice } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { formatAmount } from "./money";

export const OWN_BUDGETS = `${AUTH}/me/budgets`;
const DISK = `${AUTH}/me/usage/disk`;
const POLL_MS = 5000;
const DISK_WARNING = 0.8;
const FILLS = { ok: "bg-accent", warning: "bg-warning", spent: "bg-danger" };

const moments = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });

const usedOf = ({ spent, reserved }: BudgetOut) => (spent ?? 0) + (reserved ?? 0);
const resetOf = ({ resets_on }: BudgetOut) =>
  t("It starts again on {moment}.", { moment: moments.format(new Date(resets_on)) });

/** Such as "$20.00 a month". */
export function termsOf({ amount, unit, period }: BudgetOut) {
  return t(period === "day" ? "{amount} a day" : "{amount} a month", { amount: formatAmount(amount, unit) });
}

function useOwnBudgets(isPolling = false) {
  return useQuery({
    queryKey: [OWN_BUDGETS],
    queryFn: async () => (await api.get<OwnBudgets>(OWN_BUDGETS)).budgets,
    refetchInterval: ({ state }) => isPolling && !!state.data?.length && POLL_MS,
  });
}

/** Warns in a chat, also while an answer is under way. `version` changes when a run has ended. */
export function BudgetNotice({ version, isWorking }: { version: string; isWorking: boolean }) {
  const { data = [], refetch } = useOwnBudgets(isWorking);
  useEffect(() => {
    if (version) refetch();
  }, [version, refetch]);
  // Of those that are spent, the last to start again says when the user can go on.
  const [spent] = data
    .filter(({ state }) => state === "spent")
    .sort((a, b) => b.resets_on.localeCompare(a.resets_on));
  const [nearest] = data
    .filter(({ state }) => state === "warning")
    .sort((a, b) => usedOf(b) / b.amount - usedOf(a) / a.amount);
  const budget = spent ?? nearest;
  if (!budget) return null;
  const slots = {
    budget: budget.is_shared ? t("{terms}, shared", { terms: termsOf(budget) }) : termsOf(budget),
    percent: Math.min(99, Math.floor((100 * usedOf(budget)) / budget.amount)),
  };
  return (
    <div className="mx-auto w-full max-w-3xl px-3 pb-2 sm:px-4">
      <Notice tone="warning">
        {sentences(
          spent
            ? t("Nothing is left of your budget ({budget}).", slots)
            : t("{percent}% of your budget ({budget}) is used. Answers stop when it is gone.", slots),
          resetOf(budget),
        )}
      </Notice>
    </div>
  );
}

/** Is not there for a user who has neither a budget nor a quota. */
export function OwnLimits() {
  const budgets = useOwnBudgets().data ?? [];
  const disk = useQuery({ queryKey: [DISK], queryFn: () => api.get<DiskUsage>(DISK) }).data;
  const rows = budgets.map((budget) => (
    <Row
      key={budget.budget_id}
      title={termsOf(budget)}
      detail={sentences(
        budget.is_shared &&
          (budget.holder
            ? t("All of “{group}” draw on it.", { group: budget.holder })
            : t("Everyone draws on it.")),
        resetOf(budget),
      )}
      more={<BudgetBar budget={budget} />}
    />
  ));
  if (disk?.limit_bytes) {
    const used = disk.used_bytes ?? 0;
    const share = used / disk.limit_bytes;
    const state = share >= 1 ? "spent" : share >= DISK_WARNING ? "warning" : "ok";
    rows.push(
      <Row
        key={DISK}
        title={t("{size} for files", { size: formatBytes(disk.limit_bytes) })}
        more={<Bar share={share} state={state} used={formatBytes(used)} />}
      />,
    );
  }
  if (!rows.length) return null;
  return (
    <Section title={t("Your limits")}>
      <Rows>{rows}</Rows>
    </Section>
  );
}

export function BudgetBar({ budget }: { budget: BudgetOut }) {
  const { state, amount, unit } = budget;
  const used = usedOf(budget);
  return state && <Bar share={amount ? used / amount : 1} state={state} used={formatAmount(used, unit)} />;
}

function Bar({ share, state, used }: { share: number; state: keyof typeof FILLS; used: string }) {
  return (
    <div className="flex items-center gap-3">
      <div className="h-1.5 grow overflow-hidden rounded-full bg-soft">
        <div className={clsx("h-full", FILLS[state])} style={{ width: `${Math.min(1, share) * 100}%` }} />
      </div>
      <span className="text-xs text-muted tabular-nums">{t("{amount} used", { amount: used })}</span>
    </div>
  );
}
