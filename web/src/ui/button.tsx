import clsx from "clsx";
import { Check, Copy, LoaderCircle, type LucideIcon } from "lucide-react";
import { Tooltip } from "radix-ui";
import { type ComponentProps, type ReactNode, useState } from "react";
import { toast } from "sonner";
import { copyText } from "~/lib/browser";
import { t } from "~/lib/i18n";

const LOOKS = {
  primary: "bg-accent text-on-accent hover:bg-accent/90",
  plain: "border border-edge bg-raised hover:bg-soft",
  quiet: "text-muted hover:bg-hover hover:text-ink",
  danger: "bg-danger text-page hover:bg-danger/90",
};

export function buttonStyle(look: keyof typeof LOOKS = "plain") {
  return clsx(
    "inline-flex h-9 shrink-0 items-center justify-center gap-2 rounded-lg px-3.5 text-sm font-medium whitespace-nowrap disabled:opacity-50",
    LOOKS[look],
  );
}

export const ICON_BUTTON =
  "inline-flex size-8 shrink-0 items-center justify-center rounded-lg text-muted hover:bg-hover hover:text-ink disabled:opacity-40 aria-pressed:text-accent pointer-coarse:size-10";

export function Spinner() {
  return <LoaderCircle className="animate-spin" />;
}

type ButtonProps = ComponentProps<"button"> & { look?: keyof typeof LOOKS; busy?: boolean };

export function Button({ look, busy, className, children, onClick, ...props }: ButtonProps) {
  return (
    <button
      type="button"
      // Not `disabled`, which would drop the keyboard's focus.
      aria-disabled={busy}
      // The second click of a double click would act twice, or hit the button that has taken this one's place.
      onClick={(event) => (busy || event.detail > 1 ? event.preventDefault() : onClick?.(event))}
      className={clsx(buttonStyle(look), className)}
      {...props}
    >
      {busy && <Spinner />}
      {children}
    </button>
  );
}

export function Hint({ text, children }: { text: string; children: ReactNode }) {
  return (
    <Tooltip.Root disableHoverableContent>
      {/* A dialog or a menu that moves the focus here must not bring up the hint, which would swallow Escape. */}
      <Tooltip.Trigger asChild onFocus={(event) => event.preventDefault()}>
        {children}
      </Tooltip.Trigger>
      <Tooltip.Portal>
        <Tooltip.Content
          sideOffset={6}
          collisionPadding={8}
          className="z-50 rounded-md bg-ink px-2 py-1 text-xs text-page"
        >
          {text}
        </Tooltip.Content>
      </Tooltip.Portal>
    </Tooltip.Root>
  );
}

type IconButtonProps = ComponentProps<"button"> & { icon: LucideIcon; label: string };

export function IconButton({ icon: Icon, label, className, ...props }: IconButtonProps) {
  return (
    <Hint text={label}>
      <button type="button" aria-label={label} className={clsx(ICON_BUTTON, className)} {...props}>
        <Icon />
      </button>
    </Hint>
  );
}

export function CopyButton({ text, label = t("Copy") }: { text: string; label?: string }) {
  const [isCopied, setCopied] = useState(false);
  const copy = async () => {
    await copyText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  return (
    <IconButton
      icon={isCopied ? Check : Copy}
      label={isCopied ? t("Copied") : label}
      onClick={() => copy().catch(() => toast.error(t("The browser did not allow copying.")))}
    />
  );
}
