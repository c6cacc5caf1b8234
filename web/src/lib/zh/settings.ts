export const settings = {
  // Settings
  Settings: "设置",
  General: "通用",
  Appearance: "外观",
  "For this browser.": "仅对此浏览器生效。",
  Theme: "主题",
  System: "跟随系统",
  Light: "浅色",
  Dark: "深色",
  Language: "语言",
  Account: "账号",
  "You log in with single sign-on.": "你通过单点登录。",
  "Changing it logs you out everywhere else.": "修改后，其他设备上的登录将失效。",
  "Change password": "修改密码",
  "Current password": "当前密码",
  "New password": "新密码",
  "The password is changed.": "密码已修改。",
  "{file} has a mistake, so its last good version is in use.": "{file} 有误，目前使用的是上一个正确的版本。",
  "The name {name} is taken.": "名称 {name} 已被使用。",

  // Models
  Models: "模型",
  "What the agent answers with. They are saved in config.yaml.":
    "智能体用这些模型作答。配置保存在 config.yaml 中。",
  "Add a model": "添加模型",
  "Make it the default": "设为默认",
  "Its key is removed with it. Agents and scheduled runs that name it will need another model.":
    "密钥会一并删除。使用它的智能体和定时任务需要改用其他模型。",
  Provider: "服务商",
  "OpenAI-compatible": "OpenAI 兼容接口",
  "Base URL": "接口地址",
  "As the Sika server reaches it. It often ends in /v1.": "Sika 服务器能访问到的地址，通常以 /v1 结尾。",
  "As the Sika server reaches it. Empty, it means the provider's own, such as OpenAI's.":
    "Sika 服务器能访问到的地址。留空则使用服务商（如 OpenAI）的官方地址。",
  "API key": "API 密钥",
  "Leave it empty to keep the stored key.": "留空则保留已保存的密钥。",
  "Leave it empty to keep the stored key, unless you change the address.":
    "地址不变时，留空则保留已保存的密钥。",
  "Leave it empty if none is needed.": "不需要密钥时请留空。",
  "The provider's name for it.": "服务商使用的模型名称。",
  "Display name (optional)": "显示名称（可选）",
  "It can call tools": "支持调用工具",
  "It can read images": "支持识别图片",
  Test: "测试",
  "The model answered.": "模型已正常响应。",
  "It did not call the tool that it was asked to call, so it may only chat.":
    "它没有按要求调用工具，可能只能用于聊天。",
  "Its window is only {tokens} tokens, so it will forget early and often. Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more.":
    "它的上下文窗口只有 {tokens} 个 token，很容易遗忘前文。请在启动 Ollama 时将 OLLAMA_CONTEXT_LENGTH 设为 32768 或更大。",

  // Skills
  Skills: "技能",
  "Know-how that the agent reads when a task calls for it.": "智能体在任务需要时查阅的专门知识。",
  "New skill": "新建技能",
  "Install from a file": "从文件安装",
  "No skills yet": "还没有技能",
  "What it does, and when to use it.": "它能做什么，以及何时使用。",
  "Its files will be gone for good.": "它的文件将被永久删除。",
  "The text needs a line such as “name: my-skill” at its top.":
    "文本开头需要有一行类似“name: my-skill”的内容。",
  "This skill could not be loaded.": "无法加载此技能。",
  "The sandbox lacks what this skill needs, so the built-in one is used.":
    "沙箱缺少此技能所需的依赖，已改用内置技能。",

  // MCP servers
  "MCP servers": "MCP 服务器",
  "They give the agent more tools.": "为智能体提供更多工具。",
  "Add a server": "添加服务器",
  "No servers yet": "还没有服务器",
  "Add one by its URL or its command, or paste its JSON.": "可通过 URL 或命令添加，也可以直接粘贴 JSON。",
  "The agent loses its tools, and its keys are removed.": "智能体将无法使用它的工具，相关密钥也会删除。",
  Connected: "已连接",
  Connecting: "连接中",
  Reconnect: "重新连接",
  "Tools: {count}": "{count} 个工具",
  Kind: "类型",
  Command: "命令",
  Address: "地址",
  "Headers, one a line": "请求头（每行一个）",
  Program: "程序",
  "It runs on the server, outside the sandbox.": "它在服务器上运行，不受沙箱限制。",
  "Arguments, one a line": "参数（每行一个）",
  "Environment variables, one a line": "环境变量（每行一个）",
  Configuration: "配置",
  "A block from a server's own instructions works as it is.": "可直接粘贴服务器文档中的配置。",
  "A value shown as *** is kept, unless you change the address or the program.":
    "地址和程序不变时，显示为 *** 的值将保持不变。",
  "Line {line} needs a name, “{separator}” and a value.": "第 {line} 行需要包含名称、“{separator}”和值。",
  "Give each server under its name, as in {example}.": "请将每个服务器写在它的名称之下，例如 {example}。",
  "It cannot be reached. Check its address, and that it is running.":
    "无法连接。请检查地址，并确认它正在运行。",
  "It refused the credentials. Check its headers.": "它拒绝了凭据，请检查请求头。",
  "There is no MCP server at this address.": "此地址上没有 MCP 服务器。",
  "It did not answer in time.": "它未能及时响应。",
  "Its configuration has a mistake.": "它的配置有误。",
  "It did not start, or ended the connection.": "它未能启动，或已断开连接。",
  "Some of its tools are left out, for some or all models.": "它的部分工具无法提供给某些或全部模型。",
  "The text": "这段文本",

  // Refusals
  "Use an address that starts with http:// or https://.": "请填写以 http:// 或 https:// 开头的地址。",
  "It has an invisible character, which often comes with pasted text.":
    "其中含有不可见字符，这通常是粘贴时带入的。",
  "It cannot start with $. Enter the value itself, not a variable.":
    "不能以 $ 开头。请直接填写值，而不是变量名。",
  "Nothing was saved, since config.yaml on the server needs mending: {problem}":
    "未能保存，需要先修正服务器上的 config.yaml：{problem}",
  "Nothing was saved. Sika cannot edit config.yaml as it is written, so make this change there.":
    "未能保存。Sika 无法编辑这种写法的 config.yaml，请直接在该文件中修改。",
  "This is saved, but not in use yet, since the config has a mistake: {problem}":
    "已保存，但配置有误，尚未生效：{problem}",
  "Nothing was saved, since the server cannot write to {path}.": "服务器无法写入 {path}，未能保存。",
  "Nothing was saved, since a file on the server needs mending: {problem}":
    "未能保存，需要先修正服务器上的文件：{problem}",
  "Nothing was saved, since the configuration would be too large.": "配置内容过大，未能保存。",
  "The stored key is not sent to a new address. Enter the key for that one.":
    "已保存的密钥不会发送到新地址，请填写新地址的密钥。",
  "With no address the provider's own is used, and that needs a key.":
    "地址留空时将使用服务商的官方地址，因此需要填写密钥。",
  "config.yaml gives this model a secret in {keys}, which is not sent to a new address. Add a new model instead.":
    "config.yaml 在 {keys} 中为此模型保存了凭据，它不会发送到新地址。请改为添加新模型。",
  "A model's provider cannot be changed. Add a new model instead.":
    "无法更改模型的服务商，请改为添加新模型。",
  "The server cannot set this model up: {problem}": "服务器无法加载此模型：{problem}",
  "This model comes from a key in the server's environment. Add another model first, or remove that key.":
    "此模型来自服务器环境变量中的密钥。请先添加其他模型，或移除该密钥。",
  "This model is not listed by its name in config.yaml, so it cannot be changed here.":
    "config.yaml 中没有以此名称列出的模型，因此无法在这里修改。",
  "Enter each value shown as *** in full. A stored secret is not sent to a new address or program.":
    "请将显示为 *** 的值替换为完整内容。已保存的密钥不会发送给新的地址或程序。",
  "A server's name takes 1 to {limit} visible characters.": "服务器名称须为 1 到 {limit} 个可见字符。",
  "A server needs an address (url) or a program (command) that fits its type.":
    "需要填写与服务器类型相符的地址（url）或程序（command）。",
  "The value of {key} is not valid.": "{key} 的值无效。",
  "Only these programs can be set here: {allowed}. The server's setting mcp.allowed_commands lists them.":
    "这里只能使用以下程序：{allowed}。该列表由服务器的 mcp.allowed_commands 设置决定。",
  "No program can be set here, since the server's setting mcp.allowed_commands is empty.":
    "服务器的 mcp.allowed_commands 设置为空，因此无法在这里设置程序。",
  "{name} cannot be set here, since it could start another program.":
    "{name} 可能导致启动其他程序，因此无法在这里设置。",
  "A skill's name takes up to 64 lowercase letters, digits and single hyphens, and cannot be “custom”.":
    "技能名称最多 64 个字符，只能包含小写字母、数字和不连续的连字符，且不能是“custom”。",
  "A skill cannot be renamed. Keep “name: {name}”, or make a new skill.":
    "技能无法重命名。请保留“name: {name}”，或新建一个技能。",
  "SKILL.md has to start with “name:” and “description:” between two “---” lines.":
    "SKILL.md 的开头须有两行“---”，并在其间写明“name:”和“description:”。",
  "The part between the “---” lines takes at most {limit} characters.": "两行“---”之间最多 {limit} 个字符。",
  "SKILL.md needs “{key}:” with some text, between the “---” lines.":
    "SKILL.md 的两行“---”之间需要有“{key}:”及其内容。",
  "Line {line} of SKILL.md is not valid YAML.": "SKILL.md 的第 {line} 行不是有效的 YAML。",
  "A skill's description takes at most {limit} characters.": "技能描述最多 {limit} 个字符。",
  "SKILL.md is too long. Move details into other files.": "SKILL.md 过长，请将细节移到其他文件中。",
  "This is not a zip archive, or it is damaged.": "这不是 zip 压缩包，或文件已损坏。",
  "This archive is larger than the server allows for a skill, or has too many files.":
    "此压缩包超过了服务器对技能大小或文件数量的限制。",
  "“{name}” in the archive cannot be unpacked safely. Make an ordinary zip of the skill's folder, with no links or password.":
    "无法安全解压其中的“{name}”。请将技能文件夹打包为普通的 zip，不要包含链接或设置密码。",
  "The archive needs exactly one SKILL.md, and has {count}.":
    "压缩包中须有且仅有一个 SKILL.md，现在有 {count} 个。",
};
