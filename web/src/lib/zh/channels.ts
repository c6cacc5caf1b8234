export const channels = {
  Channels: "消息渠道",
  "Talk to the agent from a chat app. A bot's credentials are saved in config.yaml.":
    "在聊天软件中与智能体对话。机器人的凭证保存在 config.yaml 中。",
  "Talk to the agent from a chat app. An admin sets up the bots.":
    "在聊天软件中与智能体对话。机器人由管理员配置。",
  "Feishu / Lark": "飞书 / Lark",
  Feishu: "飞书",
  "Set up": "配置",
  Restart: "重启",
  "Both are in the developer console, under Credentials & Basic Info.":
    "两项都可以在开发者后台的“凭证与基础信息”中找到。",
  "The bot token begins with xoxb-, and the app-level token with xapp-.":
    "Bot Token 以 xoxb- 开头，App Token 以 xapp- 开头。",
  "@BotFather gives the token when you send it /newbot.": "向 @BotFather 发送 /newbot 即可获得令牌。",
  "The bot stops, and its credentials are removed. Links and chats are kept.":
    "机器人将停止，凭证会被删除。已绑定的账号和对话会保留。",
  "This bot has been switched off.": "此机器人已被关闭。",
  "It has a space or another character that no credential has. Copy it again.":
    "其中含有空格或凭证中不会出现的字符，请重新复制。",
  "It is longer than any credential. Copy it again.": "内容过长，不像是凭证，请重新复制。",
  "A credential is missing. Edit the bot to add it.": "缺少凭证，请编辑机器人补全。",
  "{name} does not accept the credentials. Edit the bot to correct them.":
    "{name} 不接受这些凭证，请编辑机器人更正。",
  "This server was installed without support for {name}.": "此服务器未安装 {name} 所需的组件。",
  "There is no connection to {name}. The bot keeps trying.": "无法连接到 {name}，机器人会继续重试。",
  "{name} refuses the connection. Check the bot's settings there.":
    "{name} 拒绝了连接，请检查机器人在该平台上的设置。",
  "The bot broke down, and is being started again.": "机器人出现故障，正在重新启动。",
  "Link my account": "绑定我的账号",
  "Link your {name} account": "绑定 {name} 账号",
  "Send this to the bot in a direct message.": "请私聊机器人，发送以下内容。",
  "Type a space first, or Slack takes it for one of its own commands.":
    "请先输入一个空格，否则 Slack 会把它当作自己的命令。",
  "It works once, within {minutes} minutes. Whoever sends it acts as you, so keep it private.":
    "{minutes} 分钟内有效，只能使用一次。发送者将获得你的身份，请勿告诉他人。",
  "Open {name}": "打开 {name}",
  "{name} is linked.": "已绑定 {name}。",
  "The code has expired. Ask for a new one.": "绑定码已过期，请重新获取。",
  "Your linked accounts": "已绑定的账号",
  "They act as you, and their conversations show among your chats.":
    "这些账号以你的身份使用智能体，相关对话会显示在你的对话列表中。",
  "Nothing is linked yet": "还没有绑定账号",
  "Linked {date}": "绑定于 {date}",
  "It no longer acts as you, or gets the results of your schedules. Its chats are kept.":
    "该账号将不再代表你，也不再接收定时任务的结果。相关对话会保留。",

  // A schedule's results in a chat app
  "Also send each result to": "同时将每次的结果发送到",
  "No chat app": "不发送到聊天软件",
  "Sent to {name}": "发送到 {name}",
  "This chat account is no longer linked to you.": "这个聊天账号已不再与你绑定。",
  "Send the bot a direct message first, so that it knows where to write.":
    "请先私聊机器人，以便它知道发送到哪里。",
  "Its results are no longer sent to a chat app, since the link was removed.":
    "绑定已解除，结果不再发送到聊天软件。",
  "Its last result was not sent, since your account was disabled.":
    "你的账号当时已停用，上次的结果没有发送。",
  "Its last result was not sent, since the bot is switched off.": "机器人已关闭，上次的结果没有发送。",
  "The chat app refused its last result. Have you blocked the bot?":
    "聊天软件拒收了上次的结果。你是否屏蔽了机器人？",
  "Its last result was not sent, since the chat app could not be reached for a day.":
    "连续一天无法连接到聊天软件，上次的结果没有发送。",
  "Its last result could not be sent to the chat app.": "上次的结果未能发送到聊天软件。",

  // A schedule that the agent proposes
  "Make a schedule": "创建定时任务",
  "Make this schedule?": "是否创建这个定时任务？",
  "Make the schedule": "确认创建",
  "Each time, the agent will do this": "智能体每次将执行",
  "First run: {time}": "首次运行：{time}",
  "First run: {time}, your time": "首次运行：{time}（你所在的时区）",
  "Each result arrives as a new chat. You can change or stop it in Settings.":
    "每次的结果会成为一个新对话。可在“设置”中修改或停止。",
};
