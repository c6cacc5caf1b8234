import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { nameOf } from "~/files/paths";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { formatMoment } from "~/lib/format";
import { t } from "~/lib/i18n";
import type { ShareList, ShareOut } from "~/lib/schemas";
import { CopyButton } from "~/ui/button";
import { CancelButton, Dialog } from "~/ui/dialog";
import { Checkbox, Form, type Values } from "~/ui/form";
import { Loaded } from "~/ui/notice";
import { Rows } from "~/ui/section";
import { addressOf, LinkRow, SHARES, sharesQuery } from "./links";

interface ShareDialogProps {
  threadId: string;
  onClose: () => void;
}

export function ShareDialog(props: ShareDialogProps) {
  return (
    <Dialog title={t("Share this chat")} onClose={props.onClose}>
      <Loaded query={useQuery(sharesQuery(props.threadId))}>
        {(list) => <Links {...props} {...list} />}
      </Loaded>
    </Dialog>
  );
}

function filesOf({ files }: ShareOut) {
  return files.length ? t("With {files}", { files: files.map(nameOf).join(", ") }) : t("With no files");
}

function Links({ threadId, onClose, shares, allow_public_links }: ShareDialogProps & ShareList) {
  const [madeId, setMadeId] = useState<string>();
  const made = shares.find(({ share_id }) => share_id === madeId);

  async function create(values: Values) {
    const share = await api.post<ShareOut>(`/threads/${threadId}/shares`, { public: values.has("public") });
    setMadeId(share.share_id);
    await refresh(SHARES);
  }

  return (
    <div className="flex flex-col gap-5">
      {made ? (
        <NewLink share={made} />
      ) : (
        <Form submit={t("Create a link")} onSubmit={create} actions={<CancelButton onClick={onClose} />}>
          <p>
            {t(
              "Anyone with an account here and the link can read the messages so far, open the files that the agent handed over, and continue in a copy.",
            )}
          </p>
          <p className="text-muted">
            {t(
              "Later messages, other versions, your uploads, your memory, project files and the details of steps are left out. What an answer quotes from them is shared.",
            )}
          </p>
          {allow_public_links && <Checkbox name="public" label={t("Also for people with no account")} />}
        </Form>
      )}
      {shares.length > 0 && (
        <section className="flex flex-col gap-2">
          <h3 className="font-medium">{t("Links to this chat")}</h3>
          <Rows>
            {shares.map((share) => (
              <LinkRow
                key={share.share_id}
                share={share}
                title={formatMoment(share.created_at)}
                detail={filesOf(share)}
                allowsPublic={allow_public_links}
              />
            ))}
          </Rows>
        </section>
      )}
    </div>
  );
}

function NewLink({ share }: { share: ShareOut }) {
  return (
    <div className="flex items-center gap-2">
      <input
        // biome-ignore lint/a11y/noAutofocus: it takes the place of the button that had the focus
        autoFocus
        readOnly
        aria-label={t("The new link")}
        value={addressOf(share)}
        onFocus={({ target }) => target.select()}
        className="input min-w-0 grow"
      />
      <CopyButton text={addressOf(share)} />
    </div>
  );
}
