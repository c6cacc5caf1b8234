import { t } from "~/lib/i18n";
import { Header } from "~/shell/header";
import { OwnLimits } from "./budgets";
import { MonthlyCosts } from "./costs";
import { RunList } from "./run-list";
import { Usage } from "./usage";

export default function RunsPage() {
  return (
    <div className="flex min-w-0 grow flex-col">
      <Header title={t("Runs")} />
      <div className="relative grow overflow-y-auto [scrollbar-gutter:stable]">
        <div className="mx-auto flex max-w-5xl flex-col gap-10 px-4 pt-2 pb-12 sm:px-6 lg:pt-6">
          <OwnLimits />
          <Usage />
          <MonthlyCosts />
          <RunList />
        </div>
      </div>
    </div>
  );
}
