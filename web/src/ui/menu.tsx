import clsx from "clsx";
import { Check, Ellipsis, type LucideIcon } from "lucide-react";
import { DropdownMenu as Primitive } from "radix-ui";
import type { ReactNode } from "react";
import { t } from "~/lib/i18n";
import { ICON_BUTTON } from "./button";

export const FLOATING = "z-40 animate-appear rounded-xl border bg-raised shadow-float outline-none";

const ITEM =
  "flex cursor-pointer items-center gap-2.5 rounded-lg px-2.5 py-2 outline-none select-none data-highlighted:bg-hover";

interface MenuProps {
  trigger: ReactNode;
  align?: "start" | "end";
  children: ReactNode;
}

export function Menu({ trigger, align = "start", children }: MenuProps) {
  return (
    <Primitive.Root modal={false}>
      <Primitive.Trigger asChild>{trigger}</Primitive.Trigger>
      <Primitive.Portal>
        <Primitive.Content
          align={align}
          sideOffset={6}
          collisionPadding={8}
          className={clsx(
            FLOATING,
            "max-h-(--radix-popper-available-height) max-w-80 min-w-52 overflow-y-auto p-1",
          )}
        >
          {children}
        </Primitive.Content>
      </Primitive.Portal>
    </Primitive.Root>
  );
}

export function MoreMenu({
  about,
  className,
  children,
}: {
  about: string;
  className?: string;
  children: ReactNode;
}) {
  const trigger = (
    <button
      type="button"
      aria-label={t("Actions for {name}", { name: about })}
      className={clsx(ICON_BUTTON, className)}
    >
      <Ellipsis />
    </button>
  );
  return (
    <Menu trigger={trigger} align="end">
      {children}
    </Menu>
  );
}

interface MenuItemProps {
  icon: LucideIcon;
  onSelect: () => void;
  isDestructive?: boolean;
  children: ReactNode;
}

export function MenuItem({ icon: Icon, onSelect, isDestructive, children }: MenuItemProps) {
  return (
    <Primitive.Item onSelect={onSelect} className={clsx(ITEM, isDestructive && "text-danger")}>
      <Icon className={clsx(!isDestructive && "text-muted")} />
      {children}
    </Primitive.Item>
  );
}

export function MenuSeparator() {
  return <Primitive.Separator className="mx-2 my-1 border-t" />;
}

interface MenuChoiceProps {
  label: string;
  value: string;
  options: { value: string; label: string; hint?: string | null }[];
  onChange: (value: string) => void;
}

export function MenuChoice({ label, value, options, onChange }: MenuChoiceProps) {
  return (
    <Primitive.RadioGroup aria-label={label} value={value} onValueChange={onChange}>
      <Primitive.Label className="px-2.5 pt-2 pb-1 text-xs font-medium text-muted">{label}</Primitive.Label>
      {options.map((option) => (
        <Primitive.RadioItem key={option.value} value={option.value} className={ITEM}>
          <span className="min-w-0 grow">
            <span className="block truncate">{option.label}</span>
            {option.hint && <span className="line-clamp-2 text-xs text-muted">{option.hint}</span>}
          </span>
          <Check className={clsx("text-accent", option.value !== value && "invisible")} />
        </Primitive.RadioItem>
      ))}
    </Primitive.RadioGroup>
  );
}
