import { useMutation } from "@tanstack/react-query";
import clsx from "clsx";
import { Switch as Primitive } from "radix-ui";
import { type ComponentProps, cloneElement, type ReactElement, type ReactNode, useId, useRef } from "react";
import { ApiError } from "~/lib/api";
import { Button } from "./button";
import { Failure } from "./notice";
import { discardFormDraft, useFormDraft } from "./use-form-draft";

export interface Values {
  /** As typed. */
  raw(name: string): string;
  /** Trimmed, and null if nothing is left. */
  text(name: string): string | null;
  has(name: string): boolean;
  all(name: string): string[];
}

export function valuesOf(form: HTMLFormElement): Values {
  const data = new FormData(form);
  const raw = (name: string) => String(data.get(name) ?? "");
  return {
    raw,
    text: (name) => raw(name).trim() || null,
    has: (name) => data.has(name),
    all: (name) => data.getAll(name).map(String),
  };
}

export interface FormProps {
  submit: string;
  onSubmit: (values: Values) => Promise<unknown>;
  onChange?: () => void;
  /** Other buttons. With none, the one that submits takes the whole width. */
  actions?: ReactNode;
  isDestructive?: boolean;
  /** With it, what is typed outlives the form and a reload, until it has been accepted. */
  draftKey?: string;
  children: ReactNode;
}

/** A refusal that the app makes itself, about the control called `name`. */
export const invalid = (name: string, message: string, details?: string) =>
  new ApiError(422, message, "", name, details);

/** The control that a refusal is about. For the field `a.b[0].c` it is called `c`, or else `b`, or else `a`. */
export function controlAtFault(form: HTMLFormElement | null | undefined, error: Error | null) {
  const names = (error instanceof ApiError && error.field?.split(/[.[]/).reverse()) || [];
  return names
    .map((name) => form?.querySelector<HTMLInputElement>(`[name="${CSS.escape(name)}"]:enabled`))
    .find(Boolean);
}

/** Says why a request was refused, and which of the form's controls that is about. */
export function FormFailure({ form, error }: { form?: HTMLFormElement | null; error: Error | null }) {
  return <Failure error={error} label={controlAtFault(form, error)?.labels?.[0]?.textContent} />;
}

/** Sends once however often it is asked to meanwhile. Shows why that failed, and keeps what was typed. */
export function Form({ submit, onSubmit, onChange, actions, isDestructive, draftKey, children }: FormProps) {
  const form = useRef<HTMLFormElement>(null);
  // The mutation's own state reaches the page a moment late.
  const isSending = useRef(false);
  const sending = useMutation({
    mutationFn: onSubmit,
    onSuccess: () => draftKey && discardFormDraft(draftKey),
    onError: (error) => controlAtFault(form.current, error)?.focus(),
    onSettled() {
      isSending.current = false;
    },
  });
  useFormDraft(form, draftKey);
  return (
    <form
      ref={form}
      className="flex flex-col gap-4"
      onChange={({ target }) => {
        // Another choice may put away the fields that a refusal is about.
        if (sending.error && target.matches("[type=radio]")) sending.reset();
        onChange?.();
      }}
      onSubmit={(event) => {
        event.preventDefault();
        if (!isSending.current) sending.mutate(valuesOf(event.currentTarget));
        isSending.current = true;
      }}
    >
      {children}
      <FormFailure form={form.current} error={sending.error} />
      <div className="mt-1 flex justify-end gap-2">
        {actions}
        <Button
          type="submit"
          look={isDestructive ? "danger" : "primary"}
          busy={sending.isPending}
          className={clsx(!actions && "grow")}
        >
          {submit}
        </Button>
      </div>
    </form>
  );
}

interface FieldProps {
  label: string;
  hint?: ReactNode;
  children: ReactElement<ComponentProps<"input">>;
}

export function Field({ label, hint, children }: FieldProps) {
  const id = useId();
  return (
    <div className="flex min-w-0 flex-col gap-1.5">
      <label htmlFor={id} className="font-medium">
        {label}
      </label>
      {cloneElement(children, {
        id,
        className: clsx("input", children.props.className),
        "aria-describedby": hint ? `${id}-hint` : undefined,
      })}
      {hint && (
        <p id={`${id}-hint`} className="text-xs text-muted">
          {hint}
        </p>
      )}
    </div>
  );
}

export function Checkbox({ label, ...props }: ComponentProps<"input"> & { label: string }) {
  return (
    <label className="flex w-fit items-center gap-2 py-0.5">
      <input type="checkbox" className="size-4 shrink-0" {...props} />
      {label}
    </label>
  );
}

export function Switch({
  label,
  isOn,
  onChange,
}: {
  label: string;
  isOn: boolean;
  onChange: (isOn: boolean) => void;
}) {
  return (
    <Primitive.Root
      aria-label={label}
      checked={isOn}
      onCheckedChange={onChange}
      className="mx-1 h-5 w-9 shrink-0 rounded-full bg-edge p-0.5 aria-checked:bg-accent"
    >
      <Primitive.Thumb className="block size-4 rounded-full bg-paper shadow-card transition-transform data-[state=checked]:translate-x-4" />
    </Primitive.Root>
  );
}

interface SegmentsProps<T> {
  /** In a form, by which its draft knows the choice. */
  name?: string;
  label: string;
  options: Record<T & string, string>;
  value: T;
  onChange: (value: T) => void;
}

export function Segments<T extends string>({ name, label, options, value, onChange }: SegmentsProps<T>) {
  const id = useId();
  return (
    <fieldset aria-label={label} className="flex w-fit shrink-0 rounded-lg bg-soft p-0.5">
      {Object.entries<string>(options).map(([option, text]) => (
        <label
          key={option}
          className="relative rounded-md px-3 py-1.5 whitespace-nowrap text-muted outline-accent has-checked:bg-page has-checked:text-ink has-checked:shadow-card has-focus-visible:outline-2"
        >
          <input
            type="radio"
            name={name ?? id}
            value={option}
            checked={option === value}
            onChange={() => onChange(option as T)}
            className="absolute inset-0 size-full cursor-pointer opacity-0"
          />
          {text}
        </label>
      ))}
    </fieldset>
  );
}
