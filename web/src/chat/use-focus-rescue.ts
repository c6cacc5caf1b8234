import { type RefObject, useEffect } from "react";
import { isTouch } from "~/lib/browser";

/**
 * Moves the focus to the message box when the control that has it is removed or disabled, as Allow and Stop are.
 * It would otherwise fall to the page, and the keyboard would start again from the top.
 */
export function useFocusRescue(chat: RefObject<HTMLElement | null>, box: RefObject<HTMLElement | null>) {
  useEffect(() => {
    const root = chat.current;
    if (!root) return;
    let focused: Element | null = null;
    const isLost = (element: Element) => !element.isConnected || element.matches(":disabled");
    const onFocus = () => {
      focused = document.activeElement;
    };
    // Left for the page on purpose, as to select some text.
    const onBlur = () =>
      setTimeout(() => {
        if (focused && focused !== document.activeElement && !isLost(focused)) focused = null;
      });
    const watcher = new MutationObserver(() => {
      if (!focused || !isLost(focused)) return;
      const isNowhere = document.activeElement === document.body || document.activeElement === focused;
      focused = null;
      // On a touch screen the box would bring up the keyboard.
      if (isNowhere) (isTouch() ? root.closest("main") : box.current)?.focus({ preventScroll: true });
    });
    watcher.observe(root, { subtree: true, childList: true, attributeFilter: ["disabled"] });
    root.addEventListener("focusin", onFocus);
    root.addEventListener("focusout", onBlur);
    return () => {
      watcher.disconnect();
      root.removeEventListener("focusin", onFocus);
      root.removeEventListener("focusout", onBlur);
    };
  }, [chat, box]);
}
