import { useQuery } from "@tanstack/react-query";
import { FolderKanban, SquarePen } from "lucide-react";
import { type ReactNode, useMemo } from "react";
import { Link, useLocation, useParams } from "wouter";
import { searchThreads, THREADS, titleOf } from "~/chat/threads";
import { FilesContext } from "~/files/context";
import { FilePanel } from "~/files/panel";
import { useShownFile } from "~/files/use-shown-file";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { projectsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import type { ProjectOut } from "~/lib/schemas";
import { AddButton, RowMenu } from "~/settings/parts";
import { Header } from "~/shell/header";
import { buttonStyle } from "~/ui/button";
import { FormDialog } from "~/ui/dialog";
import { Field, type Values } from "~/ui/form";
import { Badge, Empty, Loaded } from "~/ui/notice";
import { Rows, Section } from "~/ui/section";
import { ProjectFiles } from "./files";
import { Members, ROLES } from "./members";

const ROW = "flex items-center gap-2 px-4 py-3 hover:underline";

export default function ProjectsPage() {
  const { id } = useParams();
  return (
    <Loaded query={useQuery(projectsQuery)}>
      {(projects) => {
        const project = projects.find(({ project_id }) => project_id === id);
        if (project) return <ProjectPage key={id} project={project} />;
        return (
          <Page title={t("Projects")}>
            {id ? (
              <Empty icon={FolderKanban} title={t("There is no such project")} />
            ) : (
              <ProjectList projects={projects} />
            )}
          </Page>
        );
      }}
    </Loaded>
  );
}

function Page({ title, actions, children }: { title: string; actions?: ReactNode; children: ReactNode }) {
  return (
    <div className="relative flex min-w-0 flex-1 flex-col">
      <Header title={title}>{actions}</Header>
      <div className="relative grow overflow-y-auto [scrollbar-gutter:stable]">
        <div className="mx-auto flex max-w-3xl flex-col gap-10 px-4 pt-4 pb-12 sm:px-6">{children}</div>
      </div>
    </div>
  );
}

function ProjectList({ projects }: { projects: ProjectOut[] }) {
  return (
    <Section
      title={t("Your projects")}
      about={t("A project's instructions and files serve every chat in it.")}
      action={<AddButton label={t("New project")} editor={(close) => <ProjectDialog onClose={close} />} />}
    >
      <Rows empty={<Empty icon={FolderKanban} title={t("No projects yet")} />}>
        {projects.map(({ project_id, name, role }) => (
          <li key={project_id}>
            <Link to={`/projects/${project_id}`} className={ROW}>
              <span className="truncate font-medium">{name}</span>
              {role !== "owner" && <Badge>{ROLES[role]}</Badge>}
            </Link>
          </li>
        ))}
      </Rows>
    </Section>
  );
}

function ProjectPage({ project }: { project: ProjectOut }) {
  const { project_id: projectId, name, instructions, role } = project;
  const [, navigate] = useLocation();
  const { shown, open, close } = useShownFile();
  const files = useMemo(() => ({ threadId: "", projectId, open }), [projectId, open]);
  const chats = useQuery({
    queryKey: [...THREADS, "project", projectId],
    queryFn: () => searchThreads({ metadata: { project_id: projectId }, limit: 200 }),
  });

  async function remove() {
    await api.delete(`/projects/${projectId}`);
    navigate("/projects", { replace: true });
    await refresh(projectsQuery.queryKey);
  }

  const editor = (close: () => void) => <ProjectDialog project={project} onClose={close} />;
  const menu = role === "owner" && (
    <RowMenu
      name={name}
      warning={t("Its files will be gone for good, for everyone. Its chats stay.")}
      onDelete={remove}
    />
  );
  const newChat = (
    <Link to={`/?project=${projectId}`} className={buttonStyle("primary")}>
      <SquarePen />
      {t("New chat")}
    </Link>
  );
  return (
    <FilesContext value={files}>
      <Page title={name} actions={menu}>
        <Section title={t("Your chats")} action={newChat}>
          <Loaded query={chats}>
            {(threads) => (
              <Rows empty={<p className="p-4 text-muted">{t("Your chats will be here.")}</p>}>
                {threads.map((thread) => (
                  <li key={thread.thread_id}>
                    <Link to={`/chat/${thread.thread_id}`} className={ROW}>
                      <span className="truncate">{titleOf(thread)}</span>
                    </Link>
                  </li>
                ))}
              </Rows>
            )}
          </Loaded>
        </Section>
        <Section
          title={t("Instructions")}
          action={role !== "reader" && <AddButton isPlain label={t("Edit")} editor={editor} />}
        >
          <p className="whitespace-pre-wrap text-muted wrap-anywhere">{instructions || t("None")}</p>
        </Section>
        <ProjectFiles project={project} />
        <Members project={project} />
      </Page>
      {shown && <FilePanel {...shown} progress="" onClose={close} />}
    </FilesContext>
  );
}

function ProjectDialog({ project, onClose }: { project?: ProjectOut; onClose: () => void }) {
  const [, navigate] = useLocation();

  async function save(values: Values) {
    const body = { name: values.raw("name"), instructions: values.raw("instructions").trim() };
    const saved = await (project
      ? api.patch<ProjectOut>(`/projects/${project.project_id}`, body)
      : api.post<ProjectOut>("/projects", body));
    await refresh(projectsQuery.queryKey);
    if (!project) navigate(`/projects/${saved.project_id}`);
  }

  return (
    <FormDialog
      title={project?.name ?? t("New project")}
      submit={t("Save")}
      onSubmit={save}
      onClose={onClose}
    >
      <Field label={t("Name")}>
        <input
          name="name"
          defaultValue={project?.name}
          maxLength={200}
          autoComplete="off"
          pattern=".*\S.*"
          required
        />
      </Field>
      <Field label={t("Instructions")}>
        <textarea name="instructions" rows={6} maxLength={20_000} defaultValue={project?.instructions} />
      </Field>
    </FormDialog>
  );
}
