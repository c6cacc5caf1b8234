const USER_DATA = "/mnt/user-data";

export const OUTPUTS = `${USER_DATA}/outputs`;
export const UPLOADS = `${USER_DATA}/uploads`;
export const PROJECT = "/mnt/project";

export interface Owners {
  threadId: string;
  projectId?: string;
  /** On a link's page, where every file is the link's own copy. */
  shareId?: string;
}

const PAGE = /#page=(\d+)$/;

/** The page that a citation's link names. */
export const pageIn = (link: string) => Number(link.match(PAGE)?.[1]) || undefined;
export const uploadsKey = (threadId: string) => ["uploads", threadId];
export const uploadPath = (filename: string) => `${UPLOADS}/${filename}`;
export const nameOf = (path: string) => path.slice(path.lastIndexOf("/") + 1);
export const folderOf = (path: string) => path.slice(0, path.lastIndexOf("/"));
export const extensionOf = (path: string) =>
  nameOf(path)
    .match(/\.(\w+)$/)?.[1]
    ?.toLowerCase() ?? "";

function joined(folder: string, path: string) {
  const parts: string[] = [];
  for (const part of (path.startsWith("/") ? path : `${folder}/${path}`).split("/")) {
    if (part === "..") parts.pop();
    else if (part && part !== ".") parts.push(part);
  }
  return `/${parts.join("/")}`;
}

/** A path as the agent gave it to a tool. */
export const presentedPath = (path: string) => joined(`${USER_DATA}/workspace`, path);

/** The file of the thread that a link names, if it names one. */
export function resolvePath(link: string, folder: string) {
  const address = link.replace(/^(sandbox:|file:\/\/)/, "").replace(PAGE, "");
  if (!address || /^([a-z][\w+.-]*:|\/\/|#)/i.test(address)) return undefined;
  let decoded = address;
  try {
    decoded = decodeURIComponent(address);
  } catch {
    // The name has a percent sign of its own.
  }
  const path = joined(folder, decoded);
  return path.startsWith(`${USER_DATA}/`) || path.startsWith(`${PROJECT}/`) ? path : undefined;
}

/** The API's route for one view of a file, such as `archives` or `previews/text`. */
export function routeOf({ threadId, projectId, shareId }: Owners, view: string, path: string) {
  const inChat = path.startsWith(`${PROJECT}/`) ? `projects/${projectId}` : `threads/${threadId}`;
  const owner = shareId ? `shares/${shareId}` : inChat;
  return `/${owner}/${view}${joined("", path).split("/").map(encodeURIComponent).join("/")}`;
}

export const fileUrl = (owners: Owners, path: string) => `/api${routeOf(owners, "artifacts", path)}`;

const KINDS = {
  image: "png jpg jpeg gif webp avif svg bmp",
  pdf: "pdf",
  markdown: "md markdown",
  html: "html htm",
  table: "csv tsv",
  audio: "mp3 wav ogg m4a flac",
  video: "mp4 webm mov",
  sheet: "xlsx xlsm xls ods",
  document: "docx doc pptx ppt odt odp rtf epub",
  binary: "zip gz tar 7z parquet skill",
};

/** Anything else is tried as text. */
export function kindOf(path: string) {
  const kinds = Object.keys(KINDS) as (keyof typeof KINDS)[];
  return kinds.find((kind) => KINDS[kind].split(" ").includes(extensionOf(path))) ?? "text";
}
