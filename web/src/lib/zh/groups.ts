export const groups = {
  Tools: "工具",
  "There is a group with this name already.": "已有同名的用户组。",
  "You may not use the model “{model}”. Pick another, or ask an admin.":
    "你无权使用模型“{model}”。请换一个，或联系管理员。",
  "You may not use this agent. Pick another, or ask an admin.":
    "你无权使用这个智能体。请换一个，或联系管理员。",
  "You may no longer use this model.": "你已无权使用这个模型。",
  "Pick another account, which is not disabled.": "请选择另一个未停用的账号。",
  "They have started another answer. Disable their account, and then hand on the rest.":
    "该用户又发起了新的回答。请先停用其账号，再移交其余内容。",
  "It was handed on to you. Check it, then switch it on.": "这个任务已移交给你。请检查后再开启。",
  Groups: "用户组",
  "A member may use what any of their groups lists. Admins may use everything.":
    "成员可以使用其任一用户组列出的内容。管理员不受限制。",
  "Add a group": "添加用户组",
  "No groups yet": "还没有用户组",
  "{kind}: {count}": "{kind}：{count}",
  "Its limits and its budget no longer hold, and its members lose what was shared with it.":
    "其限制和预算将不再生效，成员也会失去共享给该组的内容。",
  "Where no group has a say": "用户组未作规定时",
  "Everything is allowed.": "全部允许。",
  Members: "成员",
  "Groups at the sign-on provider": "单点登录提供方中的组",
  "One on each line. Their members join when they sign on.": "每行一个。其成员登录时会自动加入。",
  "Only these models": "仅限这些模型",
  "Only these tools": "仅限这些工具",
  "Only these MCP servers": "仅限这些 MCP 服务器",
  "Only these agents": "仅限这些智能体",
  "Handed on. Chats: {threads}, projects: {projects}, agents: {agents}, skills: {skills}, schedules: {schedules}.":
    "已移交：{threads} 个对话、{projects} 个项目、{agents} 个智能体、{skills} 个技能和 {schedules} 个定时任务。",
  "Hand on the work of {email}": "移交 {email} 的内容",
  "Hand on": "移交",
  "Their chats, files, projects, agents, skills and schedules go to someone else. Their runs are stopped, and their schedules are paused.":
    "其对话、文件、项目、智能体、技能和定时任务将转给他人。正在进行的运行会停止，定时任务会暂停。",
  To: "移交给",
  "Shared projects, agents and skills are kept, and so are links with what they show.":
    "已共享的项目、智能体和技能会保留，共享链接及其显示的内容也会保留。",
  "What is kept goes to": "保留的内容转给",
  "Each has their own chats and files. An admin can export or hand on those, and that is logged.":
    "每个人都有自己的对话和文件。管理员可以导出或移交，操作会记入日志。",
  "Export their work": "导出其内容",
  "Hand on their work": "移交其内容",
  "Revoke their API tokens": "撤销其 API 令牌",
  "Also revoke my API tokens": "同时撤销我的 API 令牌",
  "Your work": "你的内容",
  "Your chats, files, projects, agents, skills, schedules and memory, as one zip file.":
    "把你的对话、文件、项目、智能体、技能、定时任务和记忆导出为一个 zip 文件。",
};
