import { useQuery } from "@tanstack/react-query";
import { use } from "react";
import { ApiError, api, request } from "~/lib/api";
import type { FrameOut } from "~/lib/schemas";
import { Loaded } from "~/ui/notice";
import { FilesContext } from "./context";
import { fileUrl, kindOf, nameOf, routeOf } from "./paths";

// A script can send its own frame to any address that this page's policy allows for frames. Narrowing that to
// a path takes the origin, which only the browser knows for sure. A policy cannot name an IPv6 address.
if (!location.hostname.startsWith("[")) {
  const policy = { httpEquiv: "Content-Security-Policy", content: `frame-src ${location.origin}/previews/` };
  document.head.append(Object.assign(document.createElement("meta"), policy));
}

/** Throws what the server would refuse a file with, since a frame would show that as JSON. */
async function checkReadable(url: string) {
  await request(url, { headers: { Range: "bytes=0-0" }, cache: "no-store" }).catch((error) => {
    // No range fits an empty file.
    if (!(error instanceof ApiError && error.status === 416)) throw error;
  });
}

/** An HTML page with its scripts running, or a PDF in the browser's own viewer. */
export function Frame({ path, version }: { path: string; version: string }) {
  const owners = use(FilesContext);
  const route = routeOf(owners, "previews/frame", path);
  const isPdf = kindOf(path) === "pdf";
  const address = useQuery({
    queryKey: ["frame", route, version],
    async queryFn() {
      if (isPdf) await checkReadable(fileUrl(owners, path));
      return api.post<FrameOut>(route);
    },
    // Another address would load the page again, and undo what the user has done in it.
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 0,
  });
  return (
    <Loaded query={address}>
      {({ url }) => (
        <iframe
          key={version}
          sandbox={isPdf ? undefined : "allow-scripts allow-forms allow-modals"}
          src={isPdf ? `${url}#navpanes=0&view=FitH` : url}
          title={nameOf(path)}
          className="grow border-t bg-paper scheme-light"
        />
      )}
    </Loaded>
  );
}
