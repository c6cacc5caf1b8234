export const connections = {
  Connections: "账号连接",
  "The agent uses these services as you. Your credentials serve only your own runs.":
    "智能体会以你的身份使用这些服务。你的凭据只用于你自己的运行。",
  Connect: "连接",
  "Connect again": "再次连接",
  "Connect {name}": "连接 {name}",
  Disconnect: "断开连接",
  "Disconnect {name}": "断开 {name}",
  "Not connected": "未连接",
  "Needs more permissions": "需要更多权限",
  "Your credentials are deleted, and your chats and scheduled runs lose its tools.":
    "你的凭据将被删除，你的对话和定时任务将无法再使用它的工具。",
  "What you enter is sent only to {host}, for your own runs. It is not shown again.":
    "你输入的内容只会发送到 {host}，仅用于你自己的运行，之后不会再显示。",
  "A token alone is sent as a bearer token.": "如果只填写令牌，会作为 Bearer 令牌发送。",

  // In a chat
  "The agent needs your own account for {name}.": "智能体需要使用你自己的 {name} 账号。",
  "{name} no longer accepts your credentials.": "{name} 已不再接受你的凭据。",
  "{name} needs more permissions from you.": "{name} 需要你授予更多权限。",
  "{name} is connected now. You can ask again.": "{name} 现已连接，可以再问一次。",

  // For admins
  "Each user connects": "由各用户连接",
  Credentials: "凭据",
  "Each user connects under Connections, and again if you change the address.":
    "每位用户在“账号连接”中自行连接；更改地址后需要再次连接。",
  "The same for everyone": "所有人共用",
  "Each user signs in (OAuth)": "各用户自行登录（OAuth）",
  "Each user enters a key": "各用户自行填写密钥",
  "Header names that each user fills in": "由各用户填写的请求头名称",
  Scopes: "权限范围",
  "Leave it empty for those that the server suggests.": "留空则使用服务器建议的范围。",
  "If Sika has to be registered there by hand": "如果需要在该服务中手动注册 Sika",
  Issuer: "颁发者（Issuer）",
  "Client ID": "客户端 ID",
  "Client secret": "客户端密钥",

  // Refusals
  "The service refused this, so nothing was saved.": "该服务拒绝了这些内容，因此没有保存。",
  "The service did not answer properly, so nothing was saved. Try again later.":
    "该服务没有正常响应，因此没有保存。请稍后重试。",
  "An admin has changed how this service is connected. Reload the page.":
    "管理员更改了该服务的连接方式，请刷新页面。",
  "Use 1 to {limit} Latin letters, digits and punctuation marks.":
    "请使用 1 到 {limit} 个英文字母、数字或半角标点。",
  "Signing in needs HTTPS, for both Sika and this service. Ask an admin.":
    "登录要求 Sika 和该服务都使用 HTTPS，请联系管理员。",
  "An admin has to register Sika with {issuer} first, with the redirect address {redirect_uri}, and enter the client ID under MCP servers.":
    "需要管理员先在 {issuer} 注册 Sika（回调地址为 {redirect_uri}），再在“MCP 服务器”中填写客户端 ID。",
  "Signing in to this service cannot begin: {problem}": "无法开始登录该服务：{problem}",
  "Access was not granted, so nothing has changed.": "未获得授权，因此没有任何更改。",
  "This sign-in has expired, or was begun by someone else. Connect again.":
    "这次登录已过期，或是由其他人发起的。请再次连接。",
  "The sign-in to this service failed. An admin can find the cause in the server's log.":
    "登录该服务失败。管理员可以在服务器日志中查看原因。",
};
