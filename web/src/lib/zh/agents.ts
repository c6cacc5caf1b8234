export const agents = {
  // Agents
  Agents: "智能体",
  "An agent is Sika with its own instructions, model and tools. Pick one under the message box.":
    "每个智能体都有自己的指令、模型和工具，可在输入框下方选择。",
  "New agent": "新建智能体",
  "No agents yet": "还没有智能体",
  "Make one for work that you explain again and again.": "为需要反复交代的工作创建一个吧。",
  Shared: "已共享",
  "Its chats are kept.": "相关对话会保留。",
  "Letters, digits and hyphens.": "可使用字母、数字和连字符。",
  Description: "描述",
  Instructions: "指令",
  "It can use every tool": "可使用全部工具",
  "It can use every skill": "可使用全部技能",
  "Share it with everyone": "共享给所有用户",
  "Search and read the web": "搜索和阅读网页",
  "Read files": "读取文件",
  "Write files": "写入文件",
  "Run commands": "运行命令",
  "Its chats are kept. The schedules that use it will be paused, whoever made them: {count} in all.":
    "相关对话会保留。使用它的定时任务（包括其他用户的）将被暂停，共 {count} 个。",
  "{name} (no longer available)": "{name}（已不可用）",
  "An agent with this name already exists.": "已有同名的智能体。",
  "This agent is no longer available. Pick another.": "这个智能体已不可用，请另选一个。",
  "Only the person who made this agent can change it.": "只有创建者可以修改这个智能体。",
  "The skill “{skill}” is not installed.": "技能“{skill}”未安装。",
  "The model “{model}” is no longer available.": "模型“{model}”已不可用。",
  "The model “{model}” has no thinking mode.": "模型“{model}”不支持思考模式。",
  "The model “{model}” has no setting for reasoning effort.": "模型“{model}”不支持设置推理强度。",

  "An admin has chosen which agents you may use, so you cannot make your own.":
    "管理员已限定你可以使用的智能体，因此你不能自行创建。",
  "There is no agent that you may use. Ask an admin.": "没有你可以使用的智能体，请联系管理员。",
  "The skill “{skill}” is off for you.": "技能“{skill}”对你处于关闭状态。",
  "Its tools": "可用工具",

  // Sharing agents and skills
  "Share “{name}” with": "将“{name}”共享给",
  "These people": "以下用户",
  "These groups": "以下用户组",
  "Their emails, one on each line. Delete a line to stop sharing.": "每行一个邮箱。删除某一行即可停止共享。",
  "From {email}": "来自 {email}",
  "Look inside": "查看内容",
  "Look inside {name}": "查看内容：{name}",
  "They can use this agent and read its instructions, but not change it. Share its skills separately.":
    "对方可以使用这个智能体并查看其指令，但不能修改。它的技能需要另行共享。",
  "They can read all of its files, and switch it on for themselves.":
    "对方可以查看它的全部文件，并自行决定是否开启。",
  "Several agents with this name are shared with you. Pick one from the list.":
    "有多个同名的智能体共享给了你，请从列表中选择。",
  "No other account has the email {email}.": "没有其他账号使用邮箱 {email}。",
  "One of these groups has been deleted. Close this, and try again.":
    "其中一个用户组已被删除。请关闭后重试。",

  // Users' skills
  "Your skills": "你的技能",
  "Know-how that the agent reads when a task calls for it. Only you have these, unless you share them.":
    "智能体在任务需要时查阅的专门知识。除非你共享，否则只有你能使用。",
  "New skill of your own": "新建个人技能",
  "Write one, install one from a file, or ask the agent to make one.":
    "可以自己编写、从文件安装，或让智能体帮你制作。",
  "For you, it takes the place of the skill for everyone with this name.":
    "对你而言，它会取代同名的公共技能。",
  "Its files will be gone for good, also for those you share it with.":
    "它的文件将被永久删除，你共享的对象也将无法再使用。",
  "Those you share it with have to switch it on again after a change.":
    "修改后，你共享的对象需要重新开启它。",
  "Skills shared with you": "共享给你的技能",
  "The agent gets one only after you have read it and switched it on.":
    "只有在你查看并开启后，智能体才会使用。",
  "Its owner has changed it, so it is off until you have read it again.":
    "创建者修改了它，在你重新查看之前它保持关闭。",
  "It is off, since you already have a skill with this name.": "你已有同名技能，因此它保持关闭。",
  "The agent will follow this with your files and tools. Switch it on only if you trust it.":
    "智能体会按照它来使用你的文件和工具。请只在信任它时开启。",
  "Switch it on": "开启此技能",
  "Skills for everyone": "公共技能",
  "Everyone on this server has these. Only an admin can add, change or switch them.":
    "此服务器上的所有用户都可以使用。只有管理员可以添加、修改或开关。",
  "Only the person who made this skill can change it.": "只有创建者可以修改这个技能。",
  "Its owner has just changed this skill. Close this, and read it again.":
    "创建者刚刚修改了这个技能。请关闭后重新查看。",
  "You can have {limit} skills. Delete one first.": "最多只能有 {limit} 个技能，请先删除一个。",
  "Add to your skills": "添加到你的技能",
  "“{name}” is now one of your skills.": "“{name}”已添加到你的技能。",

  // A chat whose agent or model is gone
  "This chat's agent was deleted, or cannot be used here. Pick another, or go on with Sika, which can use every tool.":
    "此对话的智能体已被删除，或无法在这里使用。请另选一个，或改用可使用全部工具的 Sika 继续。",
  "The model “{model}” is no longer available. Pick another to go on.":
    "模型“{model}”已不可用，请另选一个后继续。",
  "Go on with Sika": "改用 Sika 继续",
  "Use {name}": "使用 {name}",
  "Pick an agent": "选择智能体",
  "Pick a model": "选择模型",

  // Scheduled runs
  "Scheduled runs": "定时任务",
  "The agent does these by itself. Each answer arrives as a new chat.":
    "智能体会按时自动执行，每次的结果是一个新对话。",
  "New schedule": "新建定时任务",
  "Edit the schedule": "编辑定时任务",
  "Nothing is scheduled": "还没有定时任务",
  "Try a digest of the news every morning.": "比如每天早上生成一份新闻摘要。",
  "Next: {time}": "下次：{time}",
  Paused: "已暂停",
  "What should the agent do?": "希望智能体做什么？",
  Repeat: "重复",
  Time: "时间",
  "Every day": "每天",
  "Every weekday": "每个工作日",
  "Every Monday": "每周一",
  "On the first of each month": "每月 1 日",
  "Cron expression": "Cron 表达式",
  "This names no time to run. Use five fields: minute, hour, day, month and weekday.":
    "无法据此确定运行时间。请填写五个字段：分、时、日、月、星期。",
  "The server does not know this time zone.": "服务器无法识别这个时区。",
  "You can have {limit} schedules. Delete one first.": "最多只能有 {limit} 个定时任务，请先删除一个。",
  "The task cannot be blank.": "任务内容不能为空。",
  "Set through the API": "通过 API 设置",
  "Last run: {time}": "上次运行：{time}",
  "Open its chat": "查看对话",
  "It could not start when it was last due.": "上次到点时未能启动。",
  "Its agent was deleted. Give it another, then switch it on.":
    "它的智能体已被删除。请另选一个，再重新开启。",

  // Runs
  Runs: "运行记录",
  "Your runs": "你的运行记录",
  "No runs to show": "没有运行记录",
  Running: "运行中",
  Queued: "排队中",
  "Timed out": "已超时",
  Status: "状态",
  "Any status": "全部状态",
  Chat: "对话",
  Started: "开始时间",
  Duration: "耗时",
  Tokens: "Token",
  "{days} days": "{days} 天",
  "Whose usage": "用量范围",
  Mine: "我的",
  "By user": "按用户",
  Period: "时间范围",
  "Cached input": "其中缓存命中",
  "Reasoning output": "其中推理",
  "Estimated calls": "估算的调用",
  "{count} cached": "其中缓存命中 {count}",
  "{count} reasoning": "其中推理 {count}",
  "{count} estimated": "其中 {count} 次为估算",
  "Other calls in the last {days} days": "最近 {days} 天的其他调用",
  "Follow-up suggestions, and runs that are no longer kept.": "追问建议，以及已不再保留的运行。",
  "Model calls": "模型调用",
  "Each user may spend {count} tokens a day.": "每位用户每天最多可用 {count} Token。",
  "No tokens were used in this time.": "这段时间没有用量。",
};
