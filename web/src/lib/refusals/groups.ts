import type { Refusals } from ".";

export const groups: Refusals = {};
