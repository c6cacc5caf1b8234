import { ListTree, Paperclip } from "lucide-react";
import { Bubble } from "~/chat/question";
import { describe } from "~/chat/tools";
import { FileCard } from "~/files/file-card";
import { t } from "~/lib/i18n";
import type { SharedMessage } from "~/lib/schemas";
import { Markdown, PictureQueryContext } from "~/markdown/markdown";
import { Disclosure } from "~/ui/disclosure";

const MOST_UNFOLDED = 3;

export function SharedMessageView({ message }: { message: SharedMessage }) {
  const { id, role, text, attachments = [], steps = [], files = [] } = message;
  if (role === "user") {
    return (
      <article aria-label={t("The user's message")} className="mt-4 flex flex-col items-end gap-2 first:mt-0">
        {[...new Set(attachments)].map((name) => (
          <p key={name} className="flex max-w-full items-center gap-1.5 text-muted wrap-anywhere">
            <Paperclip />
            {t("{name} (not shared)", { name })}
          </p>
        ))}
        {text && <Bubble text={text} />}
      </article>
    );
  }
  return (
    <article aria-label={t("Answer")} className="flex flex-col gap-3">
      {text && (
        <PictureQueryContext value={`message=${encodeURIComponent(id)}`}>
          <Markdown text={text} />
        </PictureQueryContext>
      )}
      {steps.length > 0 && <StepNames names={steps} />}
      {files.length > 0 && (
        <div className="flex flex-wrap gap-2">
          {files.map((path) => (
            <FileCard key={path} path={path} />
          ))}
        </div>
      )}
    </article>
  );
}

function StepNames({ names }: { names: string[] }) {
  const summary = (
    <>
      <ListTree />
      {t("{count} steps", { count: names.length })}
    </>
  );
  return (
    <Disclosure isFixed={names.length <= MOST_UNFOLDED} summary={summary}>
      <ol>
        {names.map((name, index) => {
          const { icon: Icon, label } = describe({ name, args: {} });
          return (
            // biome-ignore lint/suspicious/noArrayIndexKey: the list never changes
            <li key={index} className="flex items-center gap-2 py-1.5 text-sm font-medium text-muted">
              <Icon />
              <span className="truncate">{label}</span>
            </li>
          );
        })}
      </ol>
    </Disclosure>
  );
}
