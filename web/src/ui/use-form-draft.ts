import { type RefObject, useEffect } from "react";
import { stored } from "~/lib/stored";

type Control = HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement;
type Filled = Record<string, string | boolean>;

/** A control with `data-secret` may hold a password or a key, so it is never written to the browser's storage. */
const KEPT = "[name]:not([type=password], [type=file], [type=hidden], [data-secret])";

const isTicked = (control: Control): control is HTMLInputElement => /^(checkbox|radio)$/.test(control.type);
const idOf = (control: Control) => (isTicked(control) ? `${control.name}=${control.value}` : control.name);
const controlsOf = (form: HTMLFormElement) => [...form.querySelectorAll<Control>(KEPT)];

function read(form: HTMLFormElement): Filled {
  return Object.fromEntries(
    controlsOf(form).map((one) => [idOf(one), isTicked(one) ? one.checked : one.value]),
  );
}

/** As a user would, so that React hears of it. */
function fill(control: Control, value: string | boolean | undefined) {
  if (value === undefined) return;
  if (isTicked(control)) {
    if (control.checked !== value) control.click();
  } else if (control.value !== value) {
    Reflect.set(Object.getPrototypeOf(control), "value", value, control);
    control.dispatchEvent(new Event("change", { bubbles: true }));
  }
}

const draftOf = (key: string) =>
  stored<{ blank: Filled; filled: Filled } | null>("sessionStorage", `form:${key}`, null);

export const discardFormDraft = (key: string) => draftOf(key).set(null);

/** Keeps what is typed into a form until it is discarded, and puts it back when the same form is shown again. */
export function useFormDraft(ref: RefObject<HTMLFormElement | null>, key: string | undefined) {
  useEffect(() => {
    const form = ref.current;
    if (!form || !key) return;
    const [draft, blank] = [draftOf(key), read(form)];
    const earlier = draft.get();
    const save = () => form.isConnected && draft.set({ blank, filled: read(form) });

    function onInput() {
      save();
      // Again once React has answered, since one choice may reset other fields.
      setTimeout(save);
    }

    async function restore(form: HTMLFormElement, filled: Filled) {
      for (const id of Object.keys(filled)) {
        const control = controlsOf(form).find((one) => idOf(one) === id);
        if (control) fill(control, filled[id]);
        // One choice may bring in other fields.
        await new Promise((resolve) => setTimeout(resolve));
      }
      save();
    }

    // If it began with other values, it was about something else, or that has been changed since.
    if (JSON.stringify(earlier?.blank) === JSON.stringify(blank) && earlier) restore(form, earlier.filled);
    form.addEventListener("input", onInput);
    return () => form.removeEventListener("input", onInput);
  }, [ref, key]);
}
