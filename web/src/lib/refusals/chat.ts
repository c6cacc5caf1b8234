import type { Refusals } from ".";

export const chat: Refusals = {};
