import type { Refusals } from ".";

export const shares: Refusals = {};
