import { accounts } from "./accounts";
import { agents } from "./agents";
import { channels } from "./channels";
import { chat } from "./chat";
import { common } from "./common";
import { files } from "./files";
import { settings } from "./settings";

export const AREAS = [accounts, agents, channels, chat, common, files, settings];

/** Every phrase of the app, in Simplified Chinese. */
export const zh = { ...accounts, ...agents, ...channels, ...chat, ...common, ...files, ...settings };
