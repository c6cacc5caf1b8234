import { useMutation, useQuery } from "@tanstack/react-query";
import { DropZone } from "~/chat/drop-zone";
import { FileCard } from "~/files/file-card";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { t } from "~/lib/i18n";
import type { ProjectOut, UploadList } from "~/lib/schemas";
import { RowMenu } from "~/settings/parts";
import { FileButton } from "~/ui/file-button";
import { Failure, Loaded } from "~/ui/notice";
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
      const refused: string[] = [];
      for (const file of files) {
        const form = new FormData();
        form.append("files", file);
        await api.post(route, form).catch((error) => refused.push(`${file.name}: ${error.message}`));
        await refresh([route]);
      }
      if (refused.length) throw new Error(refused.join(" "));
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
      <Failure error={adding.error} />
      <Loaded query={list}>
        {({ files }) => (
          <ul className="flex flex-col gap-2">
            {files.map(({ path, size, filename, conversion, conversion_error }) => (
              <li key={path}>
                <div className="grid auto-cols-max grid-flow-col grid-cols-1 items-center gap-1">
                  <FileCard path={path} size={size} />
                  {canEdit && (
                    <RowMenu
                      name={filename}
                      warning={t(
                        "The agent can no longer open it. What it has already read stays in the chat.",
                      )}
                      onDelete={() =>
                        api.delete(`${route}/${encodeURIComponent(filename)}`).then(() => refresh([route]))
                      }
                    />
                  )}
                </div>
                {conversion === "failed" && (
                  <p className="px-2 pt-1 text-xs text-danger">
                    {t("It could not be read: {reason}", { reason: conversion_error ?? "" })}
                  </p>
                )}
              </li>
            ))}
          </ul>
        )}
      </Loaded>
      {canEdit && <DropZone onDrop={adding.mutate} />}
    </Section>
  );
}
