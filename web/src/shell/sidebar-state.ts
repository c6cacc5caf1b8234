import { createContext, useMemo, useState } from "react";
import { useMedia } from "~/lib/browser";
import { stored, useStored } from "~/lib/stored";

const column = stored("localStorage", "sidebar", true);

/** Outside the shell there is no sidebar, so by default nothing offers to open one. */
export const SidebarContext = createContext({ isOpen: true, isDrawer: false, setOpen(_: boolean) {} });

/** On a wide screen the sidebar is a column that stays as it was left. On a narrow one it is a drawer. */
export function useSidebarState() {
  const isDrawer = useMedia("(width < 48rem)");
  const hasColumn = useStored(column);
  const [hasDrawer, setDrawer] = useState(false);
  return useMemo(
    () => ({
      isDrawer,
      isOpen: isDrawer ? hasDrawer : hasColumn,
      setOpen: isDrawer ? setDrawer : column.set,
    }),
    [isDrawer, hasDrawer, hasColumn],
  );
}
