import { useQuery } from "@tanstack/react-query";
import { Blocks } from "lucide-react";
import { useMe } from "~/auth/session";
import { api } from "~/lib/api";
import { useAction } from "~/lib/cache";
import { skillsQuery, userSkillsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import { BAD_SKILL_NAME } from "~/lib/refusals/settings";
import type { SkillOut } from "~/lib/schemas";
import { invalid, Switch } from "~/ui/form";
import { Badge, Empty, Failure, Loaded, Loading } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { AddButton, RowMenu } from "./parts";
import {
  InstallButton,
  MissingNeeds,
  refreshSkills,
  SkillEditor,
  SkillProblems,
  useUpload,
} from "./skill-parts";
import { OwnSkills, SharedSkills } from "./user-skills";

const customPath = (name: string) => `/skills/custom/${encodeURIComponent(name)}`;

/** An admin who is alone on the server has one list, unless they have skills of their own. */
export function SkillSettings() {
  const { isAdmin } = useMe();
  const { data: list, error, isPending, refetch } = useQuery(userSkillsQuery);
  if (isPending) return <Loading />;
  const isAlone = isAdmin && !list?.can_share && !list?.skills.length && !list?.problems.length;
  return (
    <>
      {!list && <Failure error={error} retry={refetch} />}
      {list && !isAlone && <OwnSkills list={list} />}
      {list && <SharedSkills skills={list.skills.filter(({ shared_by }) => shared_by)} />}
      <ServerSkills isAlone={isAlone} />
    </>
  );
}

function ServerSkills({ isAlone }: { isAlone: boolean }) {
  const { isAdmin } = useMe();
  const switching = useAction(
    ({ name, enabled }: SkillOut) => api.put(`/skills/${encodeURIComponent(name)}`, { enabled }),
    skillsQuery.queryKey,
    userSkillsQuery.queryKey,
  );
  const uploading = useUpload("/skills/upload");
  const actions = (
    <>
      <InstallButton uploading={uploading} />
      <AddButton
        label={t("New skill")}
        isPlain={!isAlone}
        editor={(close) => <SkillDialog onClose={close} />}
      />
    </>
  );
  return (
    <Section
      title={isAlone ? t("Skills") : t("Skills for everyone")}
      about={
        isAlone
          ? t("Know-how that the agent reads when a task calls for it.")
          : t("Everyone on this server has these. Only an admin can add, change or switch them.")
      }
      action={isAdmin && actions}
    >
      <Failure error={uploading.error} />
      <Loaded query={useQuery(skillsQuery)}>
        {({ skills, problems }) => (
          <>
            {isAdmin && <SkillProblems problems={problems} />}
            <Rows empty={<Empty icon={Blocks} title={t("No skills yet")} />}>
              {skills.map((skill) => (
                <Row
                  key={skill.name}
                  title={skill.name}
                  detail={skill.description}
                  more={<MissingNeeds missing={skill.missing} />}
                  badges={skill.editable && <Badge>{t("Custom")}</Badge>}
                >
                  {isAdmin && skill.editable && (
                    <RowMenu
                      name={skill.name}
                      editor={(close) => <SkillDialog name={skill.name} onClose={close} />}
                      warning={t("Its files will be gone for good.")}
                      onDelete={() => api.delete(customPath(skill.name)).then(refreshSkills)}
                    />
                  )}
                  {isAdmin ? (
                    <Switch
                      label={skill.name}
                      isOn={skill.enabled}
                      onChange={(enabled) => switching.mutate({ ...skill, enabled })}
                    />
                  ) : (
                    !skill.enabled && <Badge>{t("Off")}</Badge>
                  )}
                </Row>
              ))}
            </Rows>
          </>
        )}
      </Loaded>
    </Section>
  );
}

function SkillDialog({ name, onClose }: { name?: string; onClose: () => void }) {
  const taken = useQuery(skillsQuery).data?.skills.map((skill) => skill.name);

  async function save(content: string) {
    const target = name ?? content.match(/^name:[ \t]*["']?([^"'\s]+)/m)?.[1];
    if (!target) throw invalid("content", t("The text needs a line such as “name: my-skill” at its top."));
    // The name becomes part of a URL, where these would lead to another route.
    if (!name && /[/.]/.test(target)) throw invalid("content", t(BAD_SKILL_NAME));
    if (!name && taken?.includes(target))
      throw invalid("content", t("The name {name} is taken.", { name: target }));
    await api.put(customPath(target), { content });
  }

  return (
    <SkillEditor
      title={name ?? t("New skill")}
      source={name && customPath(name)}
      onSave={save}
      onClose={onClose}
    />
  );
}
