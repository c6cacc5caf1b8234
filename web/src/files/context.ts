import { createContext } from "react";
import type { Owners } from "./paths";

interface Files extends Owners {
  /** Null opens the list. */
  open(path: string | null, page?: number): void;
}

/** The thread and the project on show, and how to open one of their files in the panel. */
export const FilesContext = createContext<Files>({ threadId: "", open() {} });
