import type { Refusals } from ".";

export const connections: Refusals = {};
