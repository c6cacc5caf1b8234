import { PanelLeft } from "lucide-react";
import { type ReactNode, use } from "react";
import { t } from "~/lib/i18n";
import { IconButton } from "~/ui/button";
import { SidebarContext } from "./sidebar-state";

export function Header({ title, children }: { title: string; children?: ReactNode }) {
  const sidebar = use(SidebarContext);
  return (
    <header className="flex h-13 shrink-0 items-center gap-1 px-3">
      <title>{`${title} · Sika`}</title>
      {(sidebar.isDrawer || !sidebar.isOpen) && (
        <IconButton icon={PanelLeft} label={t("Show the sidebar")} onClick={() => sidebar.setOpen(true)} />
      )}
      <h1 className="grow truncate px-2 font-medium">{title}</h1>
      {children}
    </header>
  );
}
