import { accounts } from "./accounts";
import { agents } from "./agents";
import { channels } from "./channels";
import { chat } from "./chat";
import { common } from "./common";
import { connections } from "./connections";
import { files } from "./files";
import { groups } from "./groups";
import { settings } from "./settings";
import { shares } from "./shares";
import { spending } from "./spending";

export const AREAS = [
  accounts,
  agents,
  channels,
  chat,
  common,
  connections,
  files,
  groups,
  settings,
  shares,
  spending,
];

/** Every phrase of the app, in Simplified Chinese. */
export const zh = {
  ...accounts,
  ...agents,
  ...channels,
  ...chat,
  ...common,
  ...connections,
  ...files,
  ...groups,
  ...settings,
  ...shares,
  ...spending,
};
