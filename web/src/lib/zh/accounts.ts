export const accounts = {
  // Logging in
  Email: "邮箱",
  Password: "密码",
  "At least 8 characters.": "至少 8 个字符。",
  "The email or the password is wrong.": "邮箱或密码不正确。",
  "This account is disabled. Ask an admin.": "此账号已停用，请联系管理员。",
  "An account with this email already exists.": "此邮箱已有账号。",
  "This setup token is not valid. Use the link that the server printed last.":
    "初始化令牌无效。请使用服务器最近一次输出的链接。",
  "Your login has changed. Reload the page and try again.": "登录状态已变化。请刷新页面后重试。",
  "That account may not use this server. Ask an admin to add you.":
    "该账号无权使用此服务器。请联系管理员添加。",
  "Your email already has an account here. Log in with its password.": "你的邮箱已有账号，请用密码登录。",
  "Single sign-on failed. Try again, or ask an admin to look at the server's log.":
    "单点登录失败。请重试，或请管理员查看服务器日志。",
  "Create an account": "创建账号",
  "Log in to Sika": "登录 Sika",
  "Continue with {name}": "使用 {name} 登录",
  or: "或",
  "Create account": "创建账号",
  "Log in": "登录",
  "Log out": "退出登录",
  "Keep me logged in": "保持登录",
  "I already have an account": "我已有账号",
  "Welcome to Sika": "欢迎使用 Sika",
  "Create the admin's account. You can add other people later.": "先创建管理员账号，之后可以添加其他用户。",
  "Step {step} of 2": "第 {step} 步，共 2 步",
  "Setup token": "初始化令牌",
  "The server printed a link when it started. Open that, or paste its token here.":
    "服务器启动时输出了一个链接。请打开它，或将其中的令牌粘贴到这里。",
  "Sika does not know {origin} as its address. Open its public one, or set server.public_url in config.yaml.":
    "{origin} 不是 Sika 已知的地址。请打开它的公开地址，或在 config.yaml 中设置 server.public_url。",
  "Connect a model": "连接模型",
  "The key stays on this server, and is never shown again.": "密钥只保存在此服务器上，且不会再次显示。",
  "Start chatting": "开始对话",
  "Skip for now": "暂时跳过",

  // API tokens
  "API tokens": "API 令牌",
  "With one, a program or any LangGraph client acts as you.":
    "程序或任何 LangGraph 客户端可凭令牌以你的身份访问。",
  "New token": "新建令牌",
  "No tokens yet": "还没有令牌",
  Expired: "已过期",
  "Made {date}": "创建于 {date}",
  "Valid until {date}": "有效期至 {date}",
  "Valid for": "有效期",
  "Does not expire": "永不过期",
  "Programs that use it will be refused from now on.": "使用它的程序将无法再访问。",
  "Copy it now. It is shown only this once.": "请立即复制，它只显示这一次。",

  // Users
  Users: "用户",
  "Add a user": "添加用户",
  "Joined {date}": "加入于 {date}",
  Admin: "管理员",
  Disabled: "已停用",
  "All their chats and files will be gone for good. Disabling the account keeps them.":
    "该用户的全部对话和文件将被永久删除。如需保留，请改为停用账号。",
  "This is your own account. You will be logged out, and your chats and files will be gone for good.":
    "这是你自己的账号。你将退出登录，全部对话和文件将被永久删除。",
  "Your account is disabled now.": "你的账号已停用。",
  "You are no longer an admin.": "你已不再是管理员。",
  "Logs in with": "登录方式",
  "Leave it empty to keep the present one.": "留空则保持不变。",

  // Refusals
  "Your login has ended. Log in again to go on.": "登录已失效，请重新登录后继续。",
  "Sika cannot be used at this address. Ask an admin for the right one.":
    "无法通过此地址使用 Sika，请向管理员询问正确的地址。",
  "New accounts cannot be made here. Ask an admin for one.": "此服务器未开放注册，请联系管理员开通账号。",
  "This server has no admin yet. Open the setup link that it printed.":
    "此服务器还没有管理员。请打开它启动时输出的初始化链接。",
  "This server has an admin already. Reload the page and log in.": "此服务器已有管理员。请刷新页面后登录。",
  "Too many attempts. Try again in {seconds} seconds.": "尝试次数过多，请在 {seconds} 秒后重试。",
  "Use an address such as name@example.com.": "请填写类似 name@example.com 的邮箱地址。",
  "This is not your password.": "密码不正确。",
  "This account uses single sign-on, and has no password here.": "此账号通过单点登录，在这里没有密码。",
  "This way of logging in is no longer offered.": "此登录方式已不再提供。",
  "This is the last admin. Make someone else an admin first.":
    "这是最后一位管理员。请先将其他用户设为管理员。",
  "Some of their chats are still there. Delete the user again.": "该用户还有对话未删除完，请再删除一次。",
  "You can have {limit} tokens. Delete one first.": "最多可有 {limit} 个令牌，请先删除一个。",
};
