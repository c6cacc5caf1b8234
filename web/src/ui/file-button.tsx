import { Upload } from "lucide-react";
import { type ComponentProps, useRef } from "react";
import { Button } from "./button";

interface FileButtonProps extends Pick<ComponentProps<"input">, "accept" | "multiple"> {
  label: string;
  busy?: boolean;
  onPick: (files: [File, ...File[]]) => void;
}

export function FileButton({ label, busy, onPick, ...input }: FileButtonProps) {
  const picker = useRef<HTMLInputElement>(null);
  return (
    <>
      <input
        {...input}
        ref={picker}
        type="file"
        hidden
        onChange={({ target }) => {
          const [first, ...rest] = target.files ?? [];
          if (first) onPick([first, ...rest]);
          target.value = "";
        }}
      />
      <Button busy={busy} onClick={() => picker.current?.click()}>
        {!busy && <Upload />}
        {label}
      </Button>
    </>
  );
}
