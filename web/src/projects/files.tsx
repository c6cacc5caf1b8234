import { useMutation, useQuery } from "@tanstack/react-query";
import { DropZone } from "~/chat/drop-zone";
import { FileCard } from "~/files/file-card";
import { checkSize, conversionProblemOf } from "~/files/uploads";
import { api, detailsOf } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { t } from "~/lib/i18n";
import type { FileOut, ProjectOut, UploadList } from "~/lib/schemas";
import { RowMenu } from "~/settings/parts";
import { FileButton } from "~/ui/file-button";
import { Loaded, Notice } from "~/ui/notice";
import { Section } from "~/ui/section";

export function ProjectFiles({ project }: { project: ProjectOut }) {
  const route = `/projects/${project.project_id}/uploads`;
  const canEdit = project.role !== "reader";
  const list = useQuery({
    queryKey: [route],
    queryFn: () => api.get<UploadList>(`${route}/list`),
    refetchInterval: ({ state }) => state.data?.files.some((file) => file.conversion === "pending") && 1500,
  });
  // One at a time, so that a file which is refused keeps no other out.
  const adding = useMutation({
    async mutationFn(files: File[]) {
      const refused: { name: string; error: Error }[] = [];
      for (const file of files) {
        const form = new FormData();
        form.append("files", file);
        await checkSize(route, file)
          .then(() => api.post(route, form))
          .catch((error) => refused.push({ name: file.name, error }));
        await refresh([route]);
      }
      return refused;
    },
  });
  return (
    <Section
      title={t("Files")}
      about={t("The agent searches these, and cites them by page. A file replaces one of the same name.")}
      action={
        canEdit && (
          <FileButton multiple label={t("Add files")} busy={adding.isPending} onPick={adding.mutate} />
        )
      }
    >
      {adding.data?.map(({ name, error }) => (
        <Notice key={name} tone="danger">
          <p className="font-medium">{t("“{name}” was not added.", { name })}</p>
          {error.message}
          <p className="text-xs text-muted">{detailsOf(error)}</p>
        </Notice>
      ))}
      <Loaded query={list}>
        {({ files }) => (
          <ul className="flex flex-col gap-2">
            {files.map((file) => (
              <li key={file.path}>
                <div className="grid auto-cols-max grid-flow-col grid-cols-1 items-center gap-1">
                  <FileCard path={file.path} size={file.size} />
                  {canEdit && (
                    <RowMenu
                      name={file.filename}
                      warning={t(
                        "The agent can no longer open it. What it has already read stays in the chat.",
                      )}
                      onDelete={() =>
                        api
                          .delete(`${route}/${encodeURIComponent(file.filename)}`)
                          .then(() => refresh([route]))
                      }
                    />
                  )}
                </div>
                {file.conversion === "failed" && <ConversionProblem file={file} />}
              </li>
            ))}
          </ul>
        )}
      </Loaded>
      {canEdit && <DropZone onDrop={adding.mutate} />}
    </Section>
  );
}

function ConversionProblem({ file }: { file: FileOut }) {
  const { problem, details } = conversionProblemOf(file);
  return (
    <p className="px-2 pt-1 text-xs text-danger">
      {problem} <span className="text-muted">{details}</span>
    </p>
  );
}
