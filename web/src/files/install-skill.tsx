import { Blocks } from "lucide-react";
import { toast } from "sonner";
import { api } from "~/lib/api";
import { useAction } from "~/lib/cache";
import { userSkillsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import type { UserSkillOut } from "~/lib/schemas";
import { Button } from "~/ui/button";
import { PROJECT } from "./paths";

/** Offers to install a chat's file, if it is a skill's archive or its SKILL.md. */
export function InstallSkill({ threadId, path }: { threadId: string; path: string }) {
  const installing = useAction(async () => {
    const { name } = await api.post<UserSkillOut>("/user-skills/install", { thread_id: threadId, path });
    toast(t("“{name}” is now one of your skills.", { name }));
  }, userSkillsQuery.queryKey);
  if (!/(\.skill|\/skill\.md)$/i.test(path) || path.startsWith(`${PROJECT}/`)) return null;
  return (
    <Button busy={installing.isPending} onClick={() => installing.mutate()}>
      {!installing.isPending && <Blocks />}
      {t("Add to your skills")}
    </Button>
  );
}
