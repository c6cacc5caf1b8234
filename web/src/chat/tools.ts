// How each built-in tool is named in a line. Any other goes by its own name.

import {
  Bot,
  Brain,
  CalendarClock,
  Code,
  FilePen,
  FilePlus,
  FileText,
  FolderSearch,
  Globe,
  Image,
  ListChecks,
  type LucideIcon,
  MessageCircleQuestion,
  Package,
  Search,
  SquareTerminal,
  Wrench,
} from "lucide-react";
import { t } from "~/lib/i18n";
import type { ToolCall } from "./messages";

/** An icon, a label, and the argument that says most about a call. */
const TOOLS = new Map<string, [LucideIcon, string, string?]>([
  ["bash", [SquareTerminal, t("Run a command"), "command"]],
  ["python", [Code, t("Run Python"), "code"]],
  ["ls", [FolderSearch, t("List a folder"), "path"]],
  ["glob", [FolderSearch, t("Find files"), "pattern"]],
  ["grep", [FolderSearch, t("Search in files"), "pattern"]],
  ["read_file", [FileText, t("Read"), "path"]],
  ["write_file", [FilePlus, t("Write"), "path"]],
  ["str_replace", [FilePen, t("Edit"), "path"]],
  ["view_image", [Image, t("Look at an image"), "image_path"]],
  ["present_files", [Package, t("Hand over files")]],
  ["search_knowledge", [Search, t("Search chats and files"), "query"]],
  ["remember", [Brain, t("Memory"), "fact"]],
  ["create_schedule", [CalendarClock, t("Make a schedule"), "prompt"]],
  ["web_search", [Search, t("Search the web"), "query"]],
  ["web_fetch", [Globe, t("Read a page"), "url"]],
  ["write_todos", [ListChecks, t("Update the plan")]],
  ["ask_clarification", [MessageCircleQuestion, t("Ask you")]],
  ["find_tools", [Search, t("Look for a tool"), "query"]],
  ["task", [Bot, t("Sub-agent"), "prompt"]],
]);

export function describe({ name, args }: Pick<ToolCall, "name" | "args">) {
  // With many MCP tools, the model calls each through this one.
  if (name === "call_tool" && typeof args.name === "string")
    return { icon: Wrench, label: args.name, detail: "" };
  const [icon, label, key] = TOOLS.get(name) ?? [Wrench, name];
  const subject = key?.endsWith("path") ? args[key] : args.description || args[key ?? ""];
  const detail =
    typeof subject === "string" ? subject.replace(/^\/mnt\/user-data\/\w+\/(?=.)/, "").slice(0, 200) : "";
  return { icon, label, detail };
}
