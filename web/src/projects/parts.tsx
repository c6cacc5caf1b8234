// What a chat shows of projects.

import { useQuery } from "@tanstack/react-query";
import { FolderKanban } from "lucide-react";
import { Link } from "wouter";
import { snapshotKey } from "~/chat/snapshot";
import { patchThread, THREADS, type Thread } from "~/chat/threads";
import { refresh } from "~/lib/cache";
import { projectsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import { FormDialog } from "~/ui/dialog";
import { Field, type Values } from "~/ui/form";
import { Badge, Loaded } from "~/ui/notice";

export function ProjectLink({ projectId }: { projectId?: string | null }) {
  const projects = useQuery({ ...projectsQuery, enabled: !!projectId }).data;
  if (!projectId || !projects) return null;
  const project = projects.find(({ project_id }) => project_id === projectId);
  if (!project) return <Badge tone="warning">{t("Its project is gone")}</Badge>;
  return (
    <Link
      to={`/projects/${projectId}`}
      className="flex h-8 max-w-48 shrink-0 items-center gap-1.5 rounded-lg px-2 text-xs text-muted hover:bg-hover hover:text-ink"
    >
      <FolderKanban />
      <span className="truncate max-sm:sr-only">{project.name}</span>
    </Link>
  );
}

export function MoveDialog({ thread, onClose }: { thread: Thread; onClose: () => void }) {
  async function move(values: Values) {
    await patchThread(thread.thread_id, { metadata: { project_id: values.text("project") } });
    await refresh(THREADS, snapshotKey(thread.thread_id));
  }
  return (
    <FormDialog title={t("Move to a project")} submit={t("Save")} onSubmit={move} onClose={onClose}>
      <Loaded query={useQuery(projectsQuery)}>
        {(projects) => (
          <Field label={t("Project")} hint={t("The chat stays yours alone, even in a shared project.")}>
            <select name="project" defaultValue={thread.metadata.project_id ?? ""}>
              <option value="">{t("No project")}</option>
              {projects.map(({ project_id, name }) => (
                <option key={project_id} value={project_id}>
                  {name}
                </option>
              ))}
            </select>
          </Field>
        )}
      </Loaded>
    </FormDialog>
  );
}
