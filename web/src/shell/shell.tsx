import { lazy, Suspense, useEffect } from "react";
import { Route, Switch, useLocation } from "wouter";
import { ChatPage } from "~/chat/page";
import { t } from "~/lib/i18n";
import { Boundary } from "~/ui/boundary";
import { Drawer } from "~/ui/dialog";
import { SEARCH_ID, Sidebar } from "./sidebar";
import { SidebarContext, useSidebarState } from "./sidebar-state";
import { useChanges } from "./use-changes";

const ProjectsPage = lazy(() => import("~/projects/page"));
const RunsPage = lazy(() => import("~/runs/page"));
const SettingsPage = lazy(() => import("~/settings/page"));
const SharePage = lazy(() => import("~/shares/page"));

export default function Shell() {
  const [, navigate] = useLocation();
  const sidebar = useSidebarState();
  const { setOpen } = sidebar;
  useChanges();

  useEffect(() => {
    function onKey(event: KeyboardEvent) {
      if (!(event.ctrlKey || event.metaKey)) return;
      if (event.code === "KeyK" && !event.shiftKey) {
        event.preventDefault();
        setOpen(true);
        requestAnimationFrame(() => document.getElementById(SEARCH_ID)?.focus());
      } else if (event.code === "KeyO" && event.shiftKey) {
        event.preventDefault();
        navigate("/");
      }
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [navigate, setOpen]);

  return (
    <SidebarContext value={sidebar}>
      <div className="flex h-dvh overflow-hidden">
        <a
          href="#main"
          className="fixed -top-20 left-2 z-50 rounded-lg bg-raised px-3 py-2 shadow-float focus:top-2"
        >
          {t("Skip to the content")}
        </a>
        {sidebar.isOpen &&
          (sidebar.isDrawer ? (
            <Drawer title={t("Chats")} onClose={() => setOpen(false)} className="left-0">
              <Sidebar />
            </Drawer>
          ) : (
            <Sidebar />
          ))}
        <main id="main" tabIndex={-1} className="flex min-w-0 grow outline-none">
          <Boundary>
            <Suspense>
              <Switch>
                <Route path="/projects/:id?" component={ProjectsPage} />
                <Route path="/runs" component={RunsPage} />
                <Route path="/settings/:page?" component={SettingsPage} />
                <Route path="/share/:id" component={SharePage} />
                <Route component={ChatPage} />
              </Switch>
            </Suspense>
          </Boundary>
        </main>
      </div>
    </SidebarContext>
  );
}
