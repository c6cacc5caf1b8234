import type { ReactNode } from "react";

interface SectionProps {
  title: string;
  about?: string;
  action?: ReactNode;
  children?: ReactNode;
}

export function Section({ title, about, action, children }: SectionProps) {
  return (
    <section className="flex flex-col gap-4">
      <div className="flex flex-wrap items-start gap-x-6 gap-y-3">
        <div className="grow basis-56">
          <h2 className="text-lg font-semibold tracking-tight">{title}</h2>
          {about && <p className="mt-1 text-muted">{about}</p>}
        </div>
        {action && <div className="flex flex-wrap gap-2">{action}</div>}
      </div>
      {children}
    </section>
  );
}

export function Rows({ empty, children }: { empty?: ReactNode; children: ReactNode[] }) {
  if (!children.length) return <div className="rounded-xl border border-dashed border-edge">{empty}</div>;
  return <ul className="divide-y rounded-xl border">{children}</ul>;
}

interface RowProps {
  title: string;
  badges?: ReactNode;
  detail?: ReactNode;
  /** Goes under the row, at its full width. */
  more?: ReactNode;
  children?: ReactNode;
}

export function Row({ title, badges, detail, more, children }: RowProps) {
  return (
    <li className="flex flex-col gap-2 px-4 py-3">
      <div className="flex min-h-8 items-center gap-1.5">
        <div className="min-w-0 grow">
          <div className="flex flex-wrap items-center gap-x-2 gap-y-1">
            <span className="truncate font-medium">{title}</span>
            {badges}
          </div>
          {detail && <div className="mt-0.5 line-clamp-2 text-muted wrap-anywhere">{detail}</div>}
        </div>
        {children}
      </div>
      {more}
    </li>
  );
}
