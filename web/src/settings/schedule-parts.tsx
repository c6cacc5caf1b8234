// What a schedule's form and the card that confirms one in a chat have in common.

import { queryOptions } from "@tanstack/react-query";
import cronstrue from "cronstrue";
import "cronstrue/locales/zh_CN";
import { api } from "~/lib/api";
import { language, t } from "~/lib/i18n";
import type { ConnectionOut, CronPreview } from "~/lib/schemas";
import { Field } from "~/ui/form";
import { PLATFORMS, type Platform } from "./channel-form";

export function inWords(schedule: string) {
  try {
    // With twelve hours, its Chinese for midnight reads as noon.
    const style = language === "zh" ? { locale: "zh_CN", use24HourTimeFormat: true } : { locale: "en" };
    return cronstrue.toString(schedule, { ...style, verbose: true });
  } catch {
    return undefined;
  }
}

export const previewQuery = (schedule: string, timezone: string) =>
  queryOptions({
    queryKey: ["cron preview", schedule, timezone],
    queryFn: () => api.post<CronPreview>("/runs/crons/preview", { schedule, timezone }),
  });

export const nameOfLink = (link: ConnectionOut) =>
  `${PLATFORMS[link.provider as Platform]} (${link.external_account_name || link.external_account_id})`;

/** Gives the form a `deliver_to`. Left out for a user who has linked no chat app. */
export function DeliveryField({ links, initial }: { links: ConnectionOut[]; initial?: string | null }) {
  if (!links.length) return null;
  return (
    <Field label={t("Also send each result to")}>
      <select name="deliver_to" defaultValue={initial ?? ""}>
        <option value="">{t("No chat app")}</option>
        {links.map((link) => (
          <option key={link.id} value={link.id}>
            {nameOfLink(link)}
          </option>
        ))}
      </select>
    </Field>
  );
}
