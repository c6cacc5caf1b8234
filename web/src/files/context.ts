import { createContext } from "react";

/** The thread on show, and how to open one of its files in the panel. Null opens the list. */
export const FilesContext = createContext({ threadId: "", open(_path: string | null) {} });
