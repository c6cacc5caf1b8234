import type { ReactNode } from "react";
import { LANGUAGES, language, setLanguage } from "~/lib/i18n";
import { Button } from "~/ui/button";
import logo from "~/ui/logo.svg";

interface AuthCardProps {
  title: string;
  about?: string;
  step?: string;
  children: ReactNode;
}

export function AuthCard({ title, about, step, children }: AuthCardProps) {
  const other = language === "en" ? "zh" : "en";
  return (
    <main className="flex min-h-dvh flex-col items-center justify-center gap-4 bg-side p-4">
      <title>{`${title} · Sika`}</title>
      <div className="flex w-full max-w-md flex-col gap-5 rounded-2xl border bg-page p-6 shadow-card sm:p-8">
        <div className="flex items-center justify-between">
          <img src={logo} alt="Sika" className="size-10" />
          <span className="text-xs text-muted">{step}</span>
        </div>
        <div>
          <h1 className="text-xl font-semibold tracking-tight">{title}</h1>
          {about && <p className="mt-1.5 text-muted">{about}</p>}
        </div>
        {children}
      </div>
      <Button look="quiet" lang={other} onClick={() => setLanguage(other)}>
        {LANGUAGES[other]}
      </Button>
    </main>
  );
}
