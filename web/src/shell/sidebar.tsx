import clsx from "clsx";
import {
  ChartColumn,
  ChevronsUpDown,
  FolderKanban,
  LogOut,
  type LucideIcon,
  PanelLeft,
  Search,
  Settings,
  SquarePen,
} from "lucide-react";
import { use, useState } from "react";
import { Link, useLocation } from "wouter";
import { logOut, useHasLogins, useMe } from "~/auth/session";
import { useAction } from "~/lib/cache";
import { t } from "~/lib/i18n";
import { useStored } from "~/lib/stored";
import { THEMES, type Theme, theme } from "~/lib/theme";
import { IconButton } from "~/ui/button";
import logo from "~/ui/logo.svg";
import { Menu, MenuChoice, MenuItem, MenuSeparator } from "~/ui/menu";
import { SidebarContext } from "./sidebar-state";
import { ThreadList } from "./thread-list";

export const SEARCH_ID = "thread-search";

const ROW = "flex h-9 shrink-0 items-center gap-2.5 rounded-lg px-2.5 hover:bg-hover pointer-coarse:h-11";

export function Sidebar() {
  const sidebar = use(SidebarContext);
  const [search, setSearch] = useState("");
  const onLeave = () => sidebar.isDrawer && sidebar.setOpen(false);
  return (
    <nav aria-label={t("Chats")} className="flex w-68 shrink-0 flex-col border-r bg-side">
      <div className="flex h-13 shrink-0 items-center gap-2 pr-2 pl-4">
        <img src={logo} alt="" className="size-6" />
        <span className="grow text-[15px] font-semibold tracking-tight">Sika</span>
        <IconButton icon={PanelLeft} label={t("Hide the sidebar")} onClick={() => sidebar.setOpen(false)} />
      </div>
      <div className="flex flex-col gap-px px-2 pb-1">
        <PageLink to="/" icon={SquarePen} label={t("New chat")} onClick={onLeave} />
        <PageLink to="/projects" icon={FolderKanban} label={t("Projects")} onClick={onLeave} />
        <label
          className={clsx(
            ROW,
            "cursor-text outline-accent has-focus-visible:bg-page has-focus-visible:outline-2",
          )}
        >
          <Search className="text-muted" />
          <input
            id={SEARCH_ID}
            type="search"
            aria-label={t("Search chats")}
            placeholder={t("Search chats")}
            maxLength={200}
            value={search}
            onChange={(event) => setSearch(event.target.value)}
            className="min-w-0 grow outline-none pointer-coarse:text-base"
          />
        </label>
      </div>
      <ThreadList search={search.trim()} onOpen={onLeave} />
      <div className="flex flex-col gap-px border-t p-2">
        <PageLink to="/runs" icon={ChartColumn} label={t("Runs")} onClick={onLeave} />
        <PageLink to="/settings" icon={Settings} label={t("Settings")} onClick={onLeave} />
        <AccountMenu />
      </div>
    </nav>
  );
}

interface PageLinkProps {
  to: string;
  icon: LucideIcon;
  label: string;
  onClick: () => void;
}

function PageLink({ to, icon: Icon, label, onClick }: PageLinkProps) {
  const [path] = useLocation();
  const isCurrent = path === to || path.startsWith(`${to}/`);
  return (
    <Link
      to={to}
      onClick={onClick}
      aria-current={isCurrent ? "page" : undefined}
      className={clsx(ROW, isCurrent && "bg-hover")}
    >
      <Icon className="text-muted" />
      {label}
    </Link>
  );
}

function AccountMenu() {
  const { email } = useMe();
  const hasLogins = useHasLogins();
  const leaving = useAction(logOut);
  const trigger = (
    <button type="button" className={ROW}>
      <span
        aria-hidden
        className="-mx-1 grid size-6 shrink-0 place-items-center rounded-full bg-accent-soft text-xs font-semibold text-accent uppercase"
      >
        {[...email][0]}
      </span>
      <span className="grow truncate text-left">{email}</span>
      <ChevronsUpDown className="size-3.5 text-muted" />
    </button>
  );
  return (
    <Menu trigger={trigger}>
      <MenuChoice
        label={t("Theme")}
        value={useStored(theme)}
        options={Object.entries(THEMES).map(([value, label]) => ({ value, label }))}
        onChange={(value) => theme.set(value as Theme)}
      />
      {hasLogins && (
        <>
          <MenuSeparator />
          <MenuItem icon={LogOut} onSelect={() => leaving.mutate()}>
            {t("Log out")}
          </MenuItem>
        </>
      )}
    </Menu>
  );
}
