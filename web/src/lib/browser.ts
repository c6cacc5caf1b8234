// A self-hosted server is often reached over plain HTTP, where browsers hold back some of their APIs.

import { type KeyboardEvent, useCallback, useSyncExternalStore } from "react";

export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return hex.replace(/(.{8})(.{4}).(.{3}).(.{3})/, "$1-$2-4$3-8$4-");
}

export async function copyText(text: string) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const supply = (event: ClipboardEvent) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", supply, { once: true });
  document.execCommand("copy");
}

/** With no name, the file has the one that the server gives it. */
export function download(href: string, name = "") {
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

export function saveFile(name: string, content: Blob) {
  const href = URL.createObjectURL(content);
  download(href, name);
  URL.revokeObjectURL(href);
}

export function useMedia(query: string) {
  const subscribe = useCallback(
    (listener: () => void) => {
      const media = matchMedia(query);
      media.addEventListener("change", listener);
      return () => media.removeEventListener("change", listener);
    },
    [query],
  );
  return useSyncExternalStore(subscribe, () => matchMedia(query).matches);
}

export const isTouch = () => matchMedia("(pointer: coarse)").matches;

/** Enter also confirms a word in an input method. Safari tells that only by the key code. */
export function isComposing(event: KeyboardEvent) {
  return event.nativeEvent.isComposing || event.keyCode === 229;
}

/** On a touch screen Enter makes a new line, since there is no Shift to hold. */
export function isSendKey(event: KeyboardEvent) {
  return event.key === "Enter" && !event.shiftKey && !isComposing(event) && !isTouch();
}
