import { useQuery } from "@tanstack/react-query";
import purify from "dompurify";
import { use } from "react";
import { request } from "~/lib/api";
import { Loaded } from "~/ui/notice";
import { FilesContext } from "./context";
import { fileUrl, folderOf, nameOf, resolvePath } from "./paths";

async function asDataUrl(url: string) {
  const reader = new FileReader();
  reader.readAsDataURL(await (await request(url)).blob());
  await new Promise((resolve) => reader.addEventListener("loadend", resolve));
  return String(reader.result);
}

/**
 * The frame's sandbox stops scripts, and it inherits the page's content security policy. That policy does not
 * cover hints such as `<link rel=preconnect>`, which purifying removes.
 */
async function prepared(html: string, threadId: string, folder: string) {
  const root = purify.sanitize(html, { WHOLE_DOCUMENT: true, RETURN_DOM: true }) as HTMLElement;
  // A click in the frame could only lead to an error page.
  for (const link of root.querySelectorAll("a[href], area[href]")) link.removeAttribute("href");
  // The frame has no cookies, so the thread's own images are put into it.
  const inlining = [...root.querySelectorAll("img")].map(async (image) => {
    const path = resolvePath(image.getAttribute("src") ?? "", folder);
    if (path) image.src = await asDataUrl(fileUrl(threadId, path));
  });
  await Promise.allSettled(inlining);
  return `<!doctype html>${root.outerHTML}`;
}

export function HtmlPreview({ html, path }: { html: string; path: string }) {
  const { threadId } = use(FilesContext);
  const page = useQuery({
    queryKey: ["html", threadId, path, html],
    queryFn: () => prepared(html, threadId, folderOf(path)),
    gcTime: 0,
  });
  return (
    <Loaded query={page}>
      {(source) => (
        <iframe
          sandbox=""
          srcDoc={source}
          title={nameOf(path)}
          className="grow border-t bg-paper scheme-light"
        />
      )}
    </Loaded>
  );
}
