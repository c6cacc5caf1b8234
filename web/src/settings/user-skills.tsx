import { useQuery } from "@tanstack/react-query";
import { Blocks, Share2 } from "lucide-react";
import { useState } from "react";
import { api } from "~/lib/api";
import { useAction } from "~/lib/cache";
import { userSkillsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import type { UserSkillFile, UserSkillList, UserSkillOut } from "~/lib/schemas";
import { Button } from "~/ui/button";
import { CancelButton, Dialog } from "~/ui/dialog";
import { Field, Form, Switch } from "~/ui/form";
import { MenuItem } from "~/ui/menu";
import { Badge, Empty, Failure, Loaded } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { AddButton, RowMenu } from "./parts";
import { RecipientsDialog } from "./recipients";
import {
  InstallButton,
  MissingNeeds,
  refreshSkills,
  SkillEditor,
  SkillProblems,
  useUpload,
} from "./skill-parts";

const WHY_OFF: Partial<Record<UserSkillOut["status"], string>> = {
  changed: t("Its owner has changed it, so it is off until you have read it again."),
  name_taken: t("It is off, since you already have a skill with this name."),
};

const pathOf = (skill: UserSkillOut) => `/user-skills/${skill.skill_id}`;

function useSwitch(skill: UserSkillOut) {
  return useAction((enabled: boolean) => api.patch(pathOf(skill), { enabled }), userSkillsQuery.queryKey);
}

export function OwnSkills({ list }: { list: UserSkillList }) {
  const uploading = useUpload("/user-skills/upload");
  const editor = (close: () => void) => (
    <SkillEditor
      title={t("New skill of your own")}
      onSave={(content) => api.post("/user-skills", { content })}
      onClose={close}
    />
  );
  return (
    <Section
      title={t("Your skills")}
      about={t(
        "Know-how that the agent reads when a task calls for it. Only you have these, unless you share them.",
      )}
      action={
        <>
          <InstallButton uploading={uploading} />
          <AddButton label={t("New skill")} editor={editor} />
        </>
      }
    >
      <Failure error={uploading.error} />
      <SkillProblems problems={list.problems} />
      <Rows
        empty={
          <Empty icon={Blocks} title={t("No skills yet")}>
            {t("Write one, install one from a file, or ask the agent to make one.")}
          </Empty>
        }
      >
        {list.skills
          .filter(({ shared_by }) => !shared_by)
          .map((skill) => (
            <OwnRow key={skill.skill_id} skill={skill} canShare={list.can_share} />
          ))}
      </Rows>
    </Section>
  );
}

function OwnRow({ skill, canShare }: { skill: UserSkillOut; canShare: boolean }) {
  const [isSharing, setSharing] = useState(false);
  const switching = useSwitch(skill);
  const isOn = skill.status === "on";
  const editor = (close: () => void) => (
    <SkillEditor
      title={skill.name}
      source={pathOf(skill)}
      hint={
        skill.shared ? t("Those you share it with have to switch it on again after a change.") : undefined
      }
      onSave={(content) => api.put(pathOf(skill), { content })}
      onClose={close}
    />
  );
  return (
    <Row
      title={skill.name}
      detail={skill.description}
      badges={skill.shared && <Badge>{t("Shared")}</Badge>}
      more={
        <>
          {isOn && skill.replaces_servers && (
            <p className="text-muted">
              {t("For you, it takes the place of the skill for everyone with this name.")}
            </p>
          )}
          <MissingNeeds missing={skill.missing} />
        </>
      }
    >
      <RowMenu
        name={skill.name}
        editor={editor}
        warning={
          skill.shared
            ? t("Its files will be gone for good, also for those you share it with.")
            : t("Its files will be gone for good.")
        }
        onDelete={() => api.delete(pathOf(skill)).then(refreshSkills)}
      >
        {canShare && (
          <MenuItem icon={Share2} onSelect={() => setSharing(true)}>
            {t("Share")}
          </MenuItem>
        )}
      </RowMenu>
      <Switch label={skill.name} isOn={isOn} onChange={switching.mutate} />
      {isSharing && (
        <RecipientsDialog
          name={skill.name}
          about={t("They can read all of its files, and switch it on for themselves.")}
          route={`${pathOf(skill)}/recipients`}
          stale={userSkillsQuery.queryKey}
          onClose={() => setSharing(false)}
        />
      )}
    </Row>
  );
}

export function SharedSkills({ skills }: { skills: UserSkillOut[] }) {
  if (!skills.length) return null;
  return (
    <Section
      title={t("Skills shared with you")}
      about={t("The agent gets one only after you have read it and switched it on.")}
    >
      <Rows>
        {skills.map((skill) => (
          <SharedRow key={skill.skill_id} skill={skill} />
        ))}
      </Rows>
    </Section>
  );
}

function SharedRow({ skill }: { skill: UserSkillOut }) {
  const [isOpen, setOpen] = useState(false);
  const switching = useSwitch(skill);
  return (
    <Row
      title={skill.name}
      detail={skill.description}
      more={
        <>
          <p className="text-xs text-muted wrap-anywhere">
            {t("From {email}", { email: skill.shared_by ?? "" })}
          </p>
          {WHY_OFF[skill.status] && <p className="text-warning">{WHY_OFF[skill.status]}</p>}
          <MissingNeeds missing={skill.missing} />
        </>
      }
    >
      <Button
        look="quiet"
        aria-label={t("Look inside {name}", { name: skill.name })}
        onClick={() => setOpen(true)}
      >
        {t("Look inside")}
      </Button>
      {skill.status !== "name_taken" && (
        <Switch
          label={skill.name}
          isOn={skill.status === "on"}
          onChange={(isOn) => (isOn ? setOpen(true) : switching.mutate(false))}
        />
      )}
      {isOpen && <ReviewDialog skill={skill} onClose={() => setOpen(false)} />}
    </Row>
  );
}

/** Shows a shared skill's files. It is switched on as it is shown here, or not at all. */
function ReviewDialog({ skill, onClose }: { skill: UserSkillOut; onClose: () => void }) {
  const shown = useQuery(fileQuery(skill));

  async function switchOn(digest: string) {
    await api.patch(pathOf(skill), { enabled: true, digest });
    await refreshSkills();
    onClose();
  }

  return (
    <Dialog title={skill.name} onClose={onClose}>
      <Loaded query={shown}>
        {(read) =>
          read.status === "off" || read.status === "changed" ? (
            <Form
              submit={t("Switch it on")}
              onSubmit={() => switchOn(read.digest)}
              actions={<CancelButton onClick={onClose} />}
            >
              <p className="text-muted">
                {t(
                  "The agent will follow this with your files and tools. Switch it on only if you trust it.",
                )}
              </p>
              <SkillFiles skill={read} />
            </Form>
          ) : (
            <SkillFiles skill={read} />
          )
        }
      </Loaded>
    </Dialog>
  );
}

/** It is not loaded again while it is shown, so the text cannot change under its reader. */
function fileQuery(skill: UserSkillOut, file = "") {
  return {
    queryKey: [pathOf(skill), file],
    queryFn: () => api.get<UserSkillFile>(`${pathOf(skill)}?${new URLSearchParams({ file })}`),
    staleTime: Infinity,
    gcTime: 0,
  };
}

function SkillFiles({ skill }: { skill: UserSkillFile }) {
  // Empty for SKILL.md, which is listed first.
  const [file, setFile] = useState("");
  return (
    <div className="flex flex-col gap-3">
      {skill.files.length > 1 && (
        <Field label={t("File")}>
          <select value={file} onChange={(event) => setFile(event.target.value)}>
            {skill.files.map((path, index) => (
              <option key={path} value={index ? path : ""}>
                {path}
              </option>
            ))}
          </select>
        </Field>
      )}
      <Loaded query={useQuery(fileQuery(skill, file))}>
        {({ content }) => (
          <textarea
            aria-label={file || "SKILL.md"}
            rows={14}
            value={content}
            readOnly
            className="input font-mono"
          />
        )}
      </Loaded>
    </div>
  );
}
