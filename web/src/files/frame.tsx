import { useQuery } from "@tanstack/react-query";
import { use } from "react";
import { api } from "~/lib/api";
import type { FrameOut } from "~/lib/schemas";
import { Loaded } from "~/ui/notice";
import { FilesContext } from "./context";
import { kindOf, nameOf, routeOf } from "./paths";

// A script can send its own frame to any address that this page's policy allows for frames. Narrowing that to
// a path takes the origin, which only the browser knows for sure. A policy cannot name an IPv6 address.
if (!location.hostname.startsWith("[")) {
  const policy = { httpEquiv: "Content-Security-Policy", content: `frame-src ${location.origin}/previews/` };
  document.head.append(Object.assign(document.createElement("meta"), policy));
}

/** An HTML page with its scripts running, or a PDF in the browser's own viewer. */
export function Frame({ path, version }: { path: string; version: string }) {
  const route = routeOf(use(FilesContext), "previews/frame", path);
  const address = useQuery({
    queryKey: ["frame", route, version],
    queryFn: () => api.post<FrameOut>(route),
    // Another address would load the page again, and undo what the user has done in it.
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 0,
  });
  const isPdf = kindOf(path) === "pdf";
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
