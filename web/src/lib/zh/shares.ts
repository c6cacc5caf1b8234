export const shares = {
  // Making a link
  "Share this chat": "共享此对话",
  "Anyone with an account here and the link can read the messages so far, open the files that the agent handed over, and continue in a copy.":
    "任何拥有本站账号和此链接的人，都可以阅读目前为止的消息、打开智能体交付的文件，并在副本中继续对话。",
  "Later messages, other versions, your uploads, your memory, project files and the details of steps are left out. What an answer quotes from them is shared.":
    "之后的消息、其他版本、你上传的文件、你的记忆、项目文件和步骤详情不会共享，但回答中引用的内容会共享。",
  "Also for people with no account": "没有账号的人也可查看",
  "Create a link": "创建链接",
  "The new link": "新链接",
  "Links to this chat": "此对话的链接",
  "With {files}": "包含 {files}",
  "With no files": "不含文件",
  "An admin has not allowed public links.": "管理员未允许公开链接。",
  "A chat can have at most {limit} links. Revoke one first.": "一个对话最多有 {limit} 个链接，请先撤销一个。",
  "This chat's files are too large for a link. An admin can raise the limit.":
    "此对话的文件太大，无法创建链接。管理员可以提高上限。",

  // The list of links
  "Shared links": "共享链接",
  "Each shows a chat as it stood when you made the link.": "每个链接显示的是创建链接时的对话内容。",
  "No links yet": "还没有链接",
  "Choose Share in a chat's menu.": "在对话的菜单中选择“共享”。",
  Public: "公开",
  "Public (suspended)": "公开（已暂停）",
  "Copy the link": "复制链接",
  "Open the link": "打开链接",
  "Revoke the link": "撤销链接",
  "Revoke the link of {time}?": "撤销 {time} 创建的链接？",
  "It stops working at once. Copies that readers made stay theirs.":
    "链接会立即失效，读者已创建的副本仍归其所有。",
  "Allow public links": "允许公开链接",
  "For all users. While this is off, every link needs a login.":
    "对所有用户生效。关闭时，所有链接都需登录才能查看。",

  // Reading one
  "Shared chat": "共享的对话",
  "Read-only chat": "只读对话",
  "The user's message": "用户的消息",
  "{name} (not shared)": "{name}（未共享）",
  "This file was not shared.": "此文件未共享。",
  "A chat of {owner}, as it stood on {date}.": "{owner} 的对话，内容截至 {date}。",
  "A chat as it stood on {date}.": "对话内容截至 {date}。",
  "Continue in a copy": "在副本中继续",
  "Open your chat": "打开原对话",
  "Log in to continue it": "登录后继续对话",
  "Log in to open this link. It is not public, or it has been revoked.":
    "请登录后打开此链接。它未公开，或已被撤销。",
  "This link does not work": "此链接无效",
  "It may have been revoked, or its chat deleted.": "链接可能已被撤销，或对话已被删除。",
};
