import type { Refusals } from ".";

export const settings: Refusals = {};
