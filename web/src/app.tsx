import { useQuery } from "@tanstack/react-query";
import { lazy, Suspense } from "react";
import { Redirect, Route, Switch, useLocation, useSearchParams } from "wouter";
import { AuthCard } from "./auth/card";
import { LoginPage } from "./auth/login";
import { loginPath, meQuery, nextPath, setupStatusQuery } from "./auth/session";
import { SetupPage } from "./auth/setup";
import { t } from "./lib/i18n";
import { Failure } from "./ui/notice";

const Shell = lazy(() => import("./shell/shell"));
const SharePage = lazy(() => import("./shares/page"));

export function App() {
  const [path] = useLocation();
  const [search] = useSearchParams();
  const status = useQuery(setupStatusQuery);
  const me = useQuery(meQuery);

  if (status.data === undefined || me.data === undefined) {
    const error = status.error ?? me.error;
    return (
      error && (
        <AuthCard title={t("Sika is not answering")}>
          <Failure error={error} retry={() => location.reload()} />
        </AuthCard>
      )
    );
  }
  if (path === "/setup") return <SetupPage />;
  if (!me.data) {
    if (status.data.needs_setup) return <Redirect to="/setup" replace />;
    if (path === "/login") return <LoginPage />;
    return (
      <Switch>
        <Route path="/share/:id">
          <main className="flex h-dvh overflow-hidden">
            <Suspense>
              <SharePage />
            </Suspense>
          </main>
        </Route>
        <Route>
          <Redirect to={loginPath(path)} replace />
        </Route>
      </Switch>
    );
  }
  return (
    <Switch>
      <Route path={/^\/(login|auth\/callback)$/}>
        <Redirect to={nextPath(search)} replace />
      </Route>
      <Suspense>
        <Shell />
      </Suspense>
    </Switch>
  );
}
