// A chat behind a link. It is shown in the shell, or by itself to someone who has not logged in.

import { useQuery } from "@tanstack/react-query";
import { Link2Off } from "lucide-react";
import { type ReactNode, useMemo } from "react";
import { toast } from "sonner";
import { Link, Redirect, useLocation, useParams } from "wouter";
import { loginPath, useMe } from "~/auth/session";
import { THREADS } from "~/chat/threads";
import { FilesContext } from "~/files/context";
import { FilePanel } from "~/files/panel";
import { useShownFile } from "~/files/use-shown-file";
import { ApiError, api } from "~/lib/api";
import { useAction } from "~/lib/cache";
import { formatDate } from "~/lib/format";
import { t } from "~/lib/i18n";
import type { SharedChatOut, ThreadOut } from "~/lib/schemas";
import { Header } from "~/shell/header";
import { Button, buttonStyle } from "~/ui/button";
import { Badge, Empty, Loaded } from "~/ui/notice";
import { Scroller } from "~/ui/scroller";
import { SHARES } from "./links";
import { SharedMessageView } from "./messages";

export default function SharePage() {
  const { id = "" } = useParams();
  const [path] = useLocation();
  const me = useMe();
  const query = useQuery({
    queryKey: [...SHARES, id, me.id],
    queryFn: () => api.get<SharedChatOut>(`/shares/${encodeURIComponent(id)}`),
    gcTime: 0,
  });
  const status = query.error instanceof ApiError ? query.error.status : 0;
  if (status === 401) return <Redirect to={loginPath(path)} replace />;
  if (status === 404 || status === 422) {
    return (
      <Plain title={t("Not found")}>
        <Empty icon={Link2Off} title={t("This link does not work")}>
          {t("It may have been revoked, or its chat deleted.")}
        </Empty>
      </Plain>
    );
  }
  if (query.data) return <SharedChat key={id} chat={query.data} />;
  return (
    <Plain title={t("Shared chat")}>
      <Loaded query={query}>{() => null}</Loaded>
    </Plain>
  );
}

function Plain({ title, children }: { title: string; children: ReactNode }) {
  return (
    <div className="min-w-0 grow">
      <Header title={title} />
      <div className="mx-auto max-w-3xl px-4">{children}</div>
    </div>
  );
}

function SharedChat({ chat }: { chat: SharedChatOut }) {
  const { shown, open, close } = useShownFile();
  const files = useMemo(
    () => ({
      threadId: "",
      shareId: chat.share_id,
      // A reply may link to any file of its chat.
      open: (path: string | null, page?: number) =>
        path && chat.files.includes(path) ? open(path, page) : toast(t("This file was not shared.")),
    }),
    [chat, open],
  );
  const date = formatDate(chat.created_at);
  return (
    <FilesContext value={files}>
      <div className="flex min-w-0 flex-1 flex-col">
        <Header title={chat.title || t("Shared chat")}>
          <Badge>{t("Read-only chat")}</Badge>
        </Header>
        <Scroller className="min-h-0 grow">
          <div className="mx-auto flex max-w-3xl flex-col gap-4 px-4 pt-4 pb-8 sm:px-6">
            {chat.messages.map((message) => (
              <SharedMessageView key={message.id} message={message} />
            ))}
          </div>
        </Scroller>
        <div className="border-t">
          <div className="mx-auto flex max-w-3xl flex-wrap items-center justify-end gap-x-3 gap-y-2 px-4 py-3 sm:px-6">
            <p className="grow basis-56 text-muted wrap-anywhere">
              {chat.owner
                ? t("A chat of {owner}, as it stood on {date}.", { owner: chat.owner, date })
                : t("A chat as it stood on {date}.", { date })}
            </p>
            <Actions chat={chat} />
          </div>
        </div>
      </div>
      {shown && <FilePanel {...shown} progress="" onClose={close} />}
    </FilesContext>
  );
}

function Actions({ chat }: { chat: SharedChatOut }) {
  const [path, navigate] = useLocation();
  const isLoggedIn = !!useMe().id;
  const copying = useAction(async () => {
    navigate(`/chat/${(await api.post<ThreadOut>(`/shares/${chat.share_id}/copy`)).thread_id}`);
  }, THREADS);
  if (!isLoggedIn) {
    return (
      <Link to={loginPath(path)} className={buttonStyle()}>
        {t("Log in to continue it")}
      </Link>
    );
  }
  return (
    <>
      {chat.thread_id && (
        <Link to={`/chat/${chat.thread_id}`} className={buttonStyle()}>
          {t("Open your chat")}
        </Link>
      )}
      <Button look="primary" busy={copying.isPending} onClick={() => copying.mutate()}>
        {t("Continue in a copy")}
      </Button>
    </>
  );
}
