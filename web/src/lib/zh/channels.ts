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
  "It no longer acts as you. Its chats are kept.": "该账号将不再代表你。相关对话会保留。",
};
