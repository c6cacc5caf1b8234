// What uploads to a chat and to a project have in common.

import { api } from "~/lib/api";
import { formatBytes } from "~/lib/format";
import { t } from "~/lib/i18n";
import { REFUSALS } from "~/lib/refusals";
import type { FileOut } from "~/lib/schemas";

/** Throws if a file is too large for an uploads route. The server would hang up, and a browser not learn why. */
export async function checkSize(route: string, file: File) {
  const limits = await api.get<{ max_file_size: number; max_total_size: number }>(`${route}/limits`);
  const limit = Math.min(limits.max_file_size, limits.max_total_size);
  if (file.size > limit) throw new Error(t("Larger than the limit of {size}.", { size: formatBytes(limit) }));
}

/** Why the agent cannot read a file, with the server's words where the app has none that name the cause. */
export function conversionProblemOf({ conversion_error_code, conversion_error }: FileOut) {
  const cause = REFUSALS[conversion_error_code ?? ""];
  return cause
    ? { problem: t("Its text cannot be read. {cause}", { cause: t(cause) }) }
    : { problem: t("Its text cannot be read."), details: conversion_error ?? undefined };
}
