import { Component, type ReactNode } from "react";
import { t } from "~/lib/i18n";
import { Button } from "./button";
import { Notice } from "./notice";

/** Keeps a part that cannot be drawn, or whose code an upgrade has replaced, from blanking the page. */
export class Boundary extends Component<{ children: ReactNode; fallback?: ReactNode }> {
  state = { hasFailed: false };

  static getDerivedStateFromError() {
    return { hasFailed: true };
  }

  render() {
    if (!this.state.hasFailed) return this.props.children;
    return (
      this.props.fallback ?? (
        <div className="mx-auto w-full max-w-xl p-6">
          <Notice tone="danger" action={<Button onClick={() => location.reload()}>{t("Reload")}</Button>}>
            {t("This could not be shown. Reloading usually helps, and keeps your draft.")}
          </Notice>
        </div>
      )
    );
  }
}
