import { useQuery } from "@tanstack/react-query";
import clsx from "clsx";
import {
  Blocks,
  Bot,
  Brain,
  CalendarClock,
  Cpu,
  KeyRound,
  Link2,
  MessagesSquare,
  Plug,
  Share2,
  SlidersHorizontal,
  Users,
  Wallet,
} from "lucide-react";
import { useLayoutEffect, useRef } from "react";
import { Link, Redirect, useParams } from "wouter";
import { useHasLogins, useMe } from "~/auth/session";
import { connectionsQuery } from "~/connections/connect";
import { t } from "~/lib/i18n";
import { useOffersLinks } from "~/shares/links";
import { ShareSettings } from "~/shares/settings";
import { Header } from "~/shell/header";
import { AgentSettings } from "./agents";
import { BudgetSettings, useOffersBudgets } from "./budgets";
import { ChannelSettings } from "./channels";
import { ConnectionSettings } from "./connections";
import { GeneralSettings } from "./general";
import { McpSettings } from "./mcp";
import { MemorySettings } from "./memory";
import { ModelSettings } from "./models";
import { ScheduleSettings } from "./schedules";
import { SkillSettings } from "./skills";
import { TokenSettings } from "./tokens";
import { UserSettings } from "./users";

const PAGES = [
  { path: "general", label: t("General"), icon: SlidersHorizontal, Page: GeneralSettings },
  { path: "memory", label: t("Memory"), icon: Brain, Page: MemorySettings },
  { path: "models", label: t("Models"), icon: Cpu, Page: ModelSettings, forAdmins: true },
  { path: "agents", label: t("Agents"), icon: Bot, Page: AgentSettings },
  { path: "skills", label: t("Skills"), icon: Blocks, Page: SkillSettings },
  { path: "mcp", label: t("MCP servers"), icon: Plug, Page: McpSettings, forAdmins: true },
  { path: "connections", label: t("Connections"), icon: Link2, Page: ConnectionSettings },
  { path: "schedules", label: t("Scheduled runs"), icon: CalendarClock, Page: ScheduleSettings },
  { path: "channels", label: t("Channels"), icon: MessagesSquare, Page: ChannelSettings },
  { path: "links", label: t("Shared links"), icon: Share2, Page: ShareSettings, needsLogins: true },
  { path: "tokens", label: t("API tokens"), icon: KeyRound, Page: TokenSettings },
  { path: "users", label: t("Users"), icon: Users, Page: UserSettings, forAdmins: true },
  { path: "budgets", label: t("Budgets"), icon: Wallet, Page: BudgetSettings, forAdmins: true },
];

export default function SettingsPage() {
  const { page } = useParams();
  const { isAdmin } = useMe();
  const hasLogins = useHasLogins();
  const { data: connections } = useQuery(connectionsQuery);
  // Until it is known whether there are any, a link to their page holds.
  const hasConnections = connections ? connections.length > 0 : page === "connections";
  // A page that is not offered still opens by its address.
  const isOffered: Record<string, boolean> = { links: useOffersLinks(), budgets: useOffersBudgets() };
  const pages = PAGES.filter(
    ({ path, forAdmins, needsLogins }) =>
      (isAdmin || !forAdmins) && (hasLogins || !needsLogins) && (hasConnections || path !== "connections"),
  ).filter(({ path }) => path === page || isOffered[path] !== false);
  const current = pages.find(({ path }) => path === page);
  const link = useRef<HTMLAnchorElement>(null);
  // biome-ignore lint/correctness/useExhaustiveDependencies: a page that is listed late moves the current one
  useLayoutEffect(() => {
    link.current?.scrollIntoView({ block: "nearest", inline: "center" });
  }, [page, pages.length]);
  if (!current) return <Redirect to="/settings/general" replace />;
  return (
    <div className="flex min-w-0 grow flex-col">
      <Header title={t("Settings")} />
      <div className="relative grow overflow-y-auto [scrollbar-gutter:stable]">
        <div className="mx-auto flex max-w-5xl flex-col gap-x-10 gap-y-5 px-4 pb-12 sm:px-6 lg:flex-row lg:pt-6">
          <nav
            aria-label={t("Settings")}
            className="flex shrink-0 gap-0.5 overflow-x-auto max-lg:-mx-4 max-lg:border-b max-lg:px-4 max-lg:py-2 lg:sticky lg:top-6 lg:w-48 lg:flex-col lg:self-start lg:overflow-visible"
          >
            {pages.map(({ path, label, icon: Icon }) => (
              <Link
                key={path}
                ref={path === page ? link : undefined}
                to={`/settings/${path}`}
                aria-current={path === page ? "page" : undefined}
                className={clsx(
                  "flex h-9 shrink-0 items-center gap-2.5 rounded-lg px-3 whitespace-nowrap",
                  path === page ? "bg-soft font-medium" : "text-muted hover:bg-hover hover:text-ink",
                )}
              >
                <Icon />
                {label}
              </Link>
            ))}
          </nav>
          <div className="flex min-w-0 grow flex-col gap-10">
            <current.Page />
          </div>
        </div>
      </div>
    </div>
  );
}
