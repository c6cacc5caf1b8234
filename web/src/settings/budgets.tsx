import { queryOptions, useQuery } from "@tanstack/react-query";
import { Wallet } from "lucide-react";
import { useState } from "react";
import { useMe } from "~/auth/session";
import { useIsAlone } from "~/auth/team";
import { AUTH, api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { t } from "~/lib/i18n";
import type { BudgetList, BudgetOut, GroupName, UserOut } from "~/lib/schemas";
import { BudgetBar, OWN_BUDGETS, termsOf } from "~/runs/budgets";
import { TOKENS } from "~/runs/money";
import { FormDialog } from "~/ui/dialog";
import { Checkbox, Field, type Values } from "~/ui/form";
import { Badge, Empty, Loaded, Notice } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { AddButton, RowMenu } from "./parts";

const PATH = "/budgets";

type Currencies = BudgetList["currencies"];

interface Choices {
  users: UserOut[];
  groups: GroupName[];
  currencies: Currencies;
}

const changed = () => refresh([PATH], [OWN_BUDGETS]);

async function load() {
  const [list, { users }, groups] = await Promise.all([
    api.get<BudgetList>(PATH),
    api.get<{ users: UserOut[] }>(`${AUTH}/users`),
    api.get<GroupName[]>("/groups"),
  ]);
  return { ...list, users, groups };
}

const budgetsQuery = queryOptions({ queryKey: [PATH], queryFn: load });

/** Someone who is alone on the server is not led to budgets, unless they have one. */
export function useOffersBudgets() {
  const { isAdmin } = useMe();
  const isAlone = useIsAlone();
  const { data } = useQuery({ ...budgetsQuery, enabled: isAdmin && !!isAlone });
  return isAlone === false || !!data?.budgets.length;
}

export function BudgetSettings() {
  const query = useQuery(budgetsQuery);
  const choices = query.data;
  return (
    <Section
      title={t("Budgets")}
      about={t(
        "Answers stop when a budget is spent. A user's own replaces their groups', and a group's replaces everyone's. A shared one always holds.",
      )}
      action={
        choices && (
          <AddButton
            label={t("New budget")}
            editor={(close) => <BudgetDialog choices={choices} onClose={close} />}
          />
        )
      }
    >
      <Loaded query={query}>
        {({ budgets, ...choices }) => (
          <Rows empty={<Empty icon={Wallet} title={t("No budgets yet")} />}>
            {budgets.map((budget) => (
              <BudgetRow key={budget.budget_id} budget={budget} choices={choices} />
            ))}
          </Rows>
        )}
      </Loaded>
    </Section>
  );
}

function BudgetRow({ budget, choices }: { budget: BudgetOut; choices: Choices }) {
  const [holder, terms] = [budget.holder ?? t("All users"), termsOf(budget)];
  return (
    <Row
      title={holder}
      badges={
        <>
          {budget.state === "warning" && <Badge tone="warning">{t("Nearly spent")}</Badge>}
          {budget.state === "spent" && <Badge tone="danger">{t("Spent")}</Badge>}
        </>
      }
      detail={
        budget.user_id ? terms : t(budget.is_shared ? "{terms}, shared" : "{terms}, for each", { terms })
      }
      more={
        <>
          <BudgetBar budget={budget} />
          <Uncounted unit={budget.unit} currencies={choices.currencies} />
        </>
      }
    >
      <RowMenu
        name={`${holder}, ${terms}`}
        editor={(close) => <BudgetDialog budget={budget} choices={choices} onClose={close} />}
        warning={t("What was spent stays in the reports.")}
        onDelete={() => api.delete(`${PATH}/${budget.budget_id}`).then(changed)}
      />
    </Row>
  );
}

/** Names the models whose calls a budget in money cannot count. */
function Uncounted({ unit, currencies }: { unit: string; currencies: Currencies }) {
  const models = Object.keys(currencies).filter((name) => unit !== TOKENS && currencies[name] !== unit);
  return (
    models.length > 0 && (
      <Notice tone="warning">
        {t("These models have no price in {unit}, so this budget does not count them: {models}", {
          unit,
          models: models.join(", "),
        })}
      </Notice>
    )
  );
}

interface BudgetDialogProps {
  budget?: BudgetOut;
  choices: Choices;
  onClose: () => void;
}

function BudgetDialog({ budget, choices: { users, groups, currencies }, onClose }: BudgetDialogProps) {
  const inUse = [...new Set([budget?.unit, ...Object.values(currencies), TOKENS])].flatMap(
    (one) => one ?? [],
  );
  const [unit, setUnit] = useState(inUse[0] ?? TOKENS);
  const [holder, setHolder] = useState(budget?.user_id ?? budget?.group_id ?? "");
  const isUser = users.some(({ id }) => id === holder);

  async function save(values: Values) {
    const asked = {
      [isUser ? "user_id" : "group_id"]: holder || null,
      is_shared: values.has("is_shared"),
      unit,
      amount: Number(values.raw("amount")),
      period: values.raw("period"),
      warn_at: Number(values.raw("warn_at")) / 100,
    };
    await (budget ? api.put(`${PATH}/${budget.budget_id}`, asked) : api.post(PATH, asked));
    await changed();
  }

  return (
    <FormDialog
      title={budget ? t("Budget of {name}", { name: budget.holder ?? t("All users") }) : t("New budget")}
      submit={t("Save")}
      onSubmit={save}
      onClose={onClose}
    >
      <Field label={t("Applies to")}>
        <select name="holder" value={holder} onChange={(event) => setHolder(event.target.value)}>
          <option value="">{t("All users")}</option>
          {groups.map(({ group_id, name }) => (
            <option key={group_id} value={group_id}>
              {t("The group “{name}”", { name })}
            </option>
          ))}
          {users.map(({ id, email }) => (
            <option key={id} value={id}>
              {email}
            </option>
          ))}
        </select>
      </Field>
      {!isUser && (
        <Checkbox
          name="is_shared"
          label={t("One amount for all of them together")}
          defaultChecked={budget?.is_shared}
        />
      )}
      <div className="grid grid-cols-2 gap-4">
        <Field label={t("Amount")}>
          <input
            name="amount"
            type="number"
            min={0}
            step={unit === TOKENS ? 1 : "any"}
            defaultValue={budget?.amount}
            required
          />
        </Field>
        <Field label={t("Unit")}>
          <select name="unit" value={unit} onChange={(event) => setUnit(event.target.value)}>
            {inUse.map((one) => (
              <option key={one} value={one}>
                {one === TOKENS ? t("Tokens") : one}
              </option>
            ))}
          </select>
        </Field>
        <Field label={t("Period")} hint={t("By UTC.")}>
          <select name="period" defaultValue={budget?.period ?? "month"}>
            <option value="month">{t("Each month")}</option>
            <option value="day">{t("Each day")}</option>
          </select>
        </Field>
        <Field label={t("Warn at (%)")}>
          <input
            name="warn_at"
            type="number"
            min={1}
            max={100}
            defaultValue={Math.round((budget?.warn_at ?? 0.8) * 100)}
            required
          />
        </Field>
      </div>
      <Uncounted unit={unit} currencies={currencies} />
    </FormDialog>
  );
}
