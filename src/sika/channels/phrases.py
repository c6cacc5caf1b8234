"""All that a bot says by itself, in Markdown. A phrase cannot be made without each language."""

# ruff: noqa: RUF001  (Chinese has its own punctuation)

from typing import NamedTuple


class Phrase(NamedTuple):
    en: str
    zh: str


# Commands

HELP = Phrase(
    """Send me a message or a file. In a group, mention me or reply to me.

- `/new` stops the answer, and starts a new conversation
- `/stop` stops the answer, and drops the messages that wait behind it
- `/status` says what I am doing
- `/models` lists the models, and `/models NAME` chooses one
- `/memory` shows what I remember about you, in a direct chat
- `/approve` and `/reject REASON` answer a request to run a tool
- `/connect CODE` links you to your Sika account
- `/help` shows this""",
    """请给我发送消息或文件。在群聊中，请提及我或回复我。

- `/new` 停止回答，并开始新对话
- `/stop` 停止回答，并丢弃排队中的消息
- `/status` 查看我正在做什么
- `/models` 列出模型，`/models 名称` 选择模型
- `/memory` 查看我记住的关于你的内容，仅限私聊
- `/approve` 允许运行工具，`/reject 原因` 拒绝运行
- `/connect 绑定码` 绑定你的 Sika 账号
- `/help` 显示本帮助""",
)
SLACK_HELP = Phrase(
    "Type a space before a command, or Slack takes it for one of its own.",
    "请在命令前输入一个空格，否则 Slack 会把它当作自己的命令。",
)
NEW_CONVERSATION = Phrase("This is a new conversation.", "已开始新对话。")
STOPPING = Phrase("Stopping.", "正在停止。")
NOTHING_RUNS = Phrase("Nothing is running.", "当前没有进行中的回答。")
WORKING = Phrase("Working.", "正在处理。")
WORKING_WITH_QUEUE = Phrase("Working, with {count} more in the queue.", "正在处理，另有 {count} 条在排队。")
WAITING = Phrase("Waiting for your answer.", "正在等待你的回答。")
IDLE = Phrase("Idle.", "空闲中。")
MODEL = Phrase("Model: {name}", "模型：{name}")
THREAD = Phrase("Thread:", "对话：")
MODEL_IN_USE = Phrase("{name} (in use)", "{name}（使用中）")
MODEL_CHOSEN = Phrase("From now on I use {name}.", "从现在起我将使用 {name}。")
NO_MODELS = Phrase("No model is set up. Ask an admin.", "还没有配置模型，请联系管理员。")
NO_MODEL_ALLOWED = Phrase("You may not use any model. Ask an admin.", "你无权使用任何模型，请联系管理员。")
NO_SUCH_MODEL = Phrase(
    "There is no model {name}. `/models` lists them.", "没有名为 {name} 的模型，可用 `/models` 查看列表。"
)
LINKED = Phrase(
    "You are linked to {email}. From now on our conversations also show in the web app.",
    "已绑定 {email}。从现在起，我们的对话也会显示在网页端。",
)
LINKED_IN_GROUP = Phrase(
    "You are linked to your account. From now on our conversations also show in the web app.",
    "已绑定你的账号。从现在起，我们的对话也会显示在网页端。",
)

FILES_KEPT = Phrase("I have kept {names} for your next message.", "已保存 {names}，可在下一条消息中使用。")

# Memory

ASK_DIRECTLY = Phrase("Ask me that in a direct chat.", "请在私聊中问我。")
MEMORY_EMPTY = Phrase("I remember nothing about you.", "我还没有关于你的记忆。")
MEMORY_OFF = Phrase("Your memory is switched off.", "你的记忆功能已关闭。")
REMEMBERED = Phrase("Remembered: {fact}", "已记住：{fact}")
FORGOTTEN = Phrase("Forgotten: {fact}", "已忘记：{fact}")

# Questions and approvals

ALLOW_TOOL = Phrase("Allow **{name}** to run?", "是否允许运行 **{name}**？")
HOW_TO_DECIDE = Phrase(
    "Answer **yes** or **no**, or `/reject` with a reason.",
    "请回复 **同意** 或 **拒绝**，也可以用 `/reject` 加上原因。",
)
APPROVE_ALONE = Phrase(
    "Nothing was run. Send `/approve` alone to allow every call as it is, or `/reject` with what to change.",
    "尚未运行任何操作。单独发送 `/approve` 将原样允许全部调用；如需修改，请用 `/reject` 加上说明。",
)
NOTHING_TO_APPROVE = Phrase("Nothing waits for your approval.", "没有等待你批准的操作。")
QUESTION_DROPPED = Phrase(
    "I have gone on with a later message, so this no longer waits for an answer.",
    "我已开始处理后面的消息，这个问题无需再回答。",
)

# Schedules

CONFIRM_SCHEDULE = Phrase(
    "**Make this schedule?** Each time, I will do this:", "**是否创建这个定时任务？** 每次我将执行："
)
SCHEDULE_WHEN = Phrase("When: {words} ({timezone})", "时间：{words}（{timezone}）")
SCHEDULE_FIRST = Phrase("First run: {time}", "首次运行：{time}")
SCHEDULE_AGENT = Phrase("Agent: {name}", "智能体：{name}")
SCHEDULE_DELIVERED = Phrase(
    "Each result comes in our direct chat. You can change or stop it in Sika's web app, under Settings, "
    "Scheduled runs.",
    "每次的结果会私聊发送给你。可在 Sika 网页端“设置”中的“定时任务”里修改或停止。",
)
SCHEDULED = Phrase("**Scheduled run**", "**定时任务**")
SCHEDULED_TASK = Phrase("**Scheduled run:** {title}", "**定时任务：** {title}")
NOT_STARTED = Phrase("It could not start. ", "未能启动。")
CHAT_NOT_FREE = Phrase(
    "Its chat is busy, or waits for your answer.", "它所在的对话正忙，或正在等待你的回答。"
)
ANSWER_IN_WEB_APP = Phrase(
    "This run waits for your answer. Give it in Sika's web app, under Settings, Scheduled runs.",
    "这次运行正在等待你的回答。请在 Sika 网页端“设置”中的“定时任务”里处理。",
)
CHANGE_IN_WEB_APP = Phrase(
    "Commands here do not reach a schedule. Change it in Sika's web app, under Settings, Scheduled runs.",
    "这里的命令不会影响定时任务。请在 Sika 网页端“设置”中的“定时任务”里修改。",
)

# How an answer ends

DONE = Phrase("Done.", "已完成。")
STARTING_OVER = Phrase("(That was cut short. Starting over.)", "（回答被中断，重新开始。）")
STOPPED = Phrase("Stopped.", "已停止。")
CUT_OFF = Phrase("That was cut off at the model's limit.", "已达到模型的长度上限，回答被截断。")
DELETED = Phrase("This conversation was deleted.", "此对话已被删除。")
FAILED = Phrase("That failed. ", "未能完成。")
PART_NOT_SENT = Phrase("I could not send a part of the answer.", "回答的一部分未能发送。")
FILE_NOT_SENT = Phrase("I could not send {name}.", "未能发送 {name}。")
FILE_TOO_LARGE_TO_SEND = Phrase(
    "I could not send {name}, since it is larger than {size}.", "{name} 超过了 {size}，无法发送。"
)

# Failures and refusals

SERVER_FAULT = Phrase(
    "Something went wrong on the server, so I did nothing. Please send that again.",
    "服务器出错，这条消息未被处理，请重新发送。",
)
UNKNOWN_CAUSE = Phrase(
    "Something is wrong on the server. If it happens again, ask an admin.",
    "服务器出现问题。如果再次发生，请联系管理员。",
)
DETAILS = Phrase("Technical details: {details}", "技术细节：{details}")

CAUSES = {
    # Of a failed run
    "model_auth": Phrase(
        "The model's API key was refused. Choose another model with `/models`, or ask an admin.",
        "模型的 API 密钥被拒绝。请用 `/models` 换一个模型，或联系管理员。",
    ),
    "model_forbidden": Phrase(
        "This API key may not use the model. Choose another with `/models`, or ask an admin.",
        "此 API 密钥无权使用该模型。请用 `/models` 换一个模型，或联系管理员。",
    ),
    "model_not_found": Phrase(
        "The provider does not know this model. Choose another with `/models`, or ask an admin.",
        "服务商没有这个模型。请用 `/models` 换一个模型，或联系管理员。",
    ),
    "model_quota": Phrase(
        "The model's credit or quota is used up. Choose another with `/models`, or ask an admin.",
        "模型的余额或配额已用完。请用 `/models` 换一个模型，或联系管理员。",
    ),
    "model_unreachable": Phrase(
        "The model could not be reached. Choose another with `/models`, or ask an admin.",
        "无法连接到模型。请用 `/models` 换一个模型，或联系管理员。",
    ),
    "model_rate_limited": Phrase(
        "The model is over its rate limit. Try again shortly.", "模型请求过于频繁，请稍后重试。"
    ),
    "model_unavailable": Phrase(
        "The model is overloaded or has a fault. Try again shortly.", "模型过载或出现故障，请稍后重试。"
    ),
    "model_timeout": Phrase("The model did not answer in time.", "模型未能及时回答。"),
    "model_interrupted": Phrase("The model's answer was cut off.", "模型的回答中断了。"),
    "model_refused_request": Phrase("The model refused the request.", "模型拒绝了请求。"),
    "model_bad_response": Phrase(
        "The model sent something that is not an answer.", "模型返回的内容不是有效的回答。"
    ),
    "model_failed": Phrase("The model did not answer.", "模型没有回答。"),
    "context_overflow": Phrase(
        "This conversation is too long for the model. `/new` starts another.",
        "对话太长，超出了模型的上限。可用 `/new` 开始新对话。",
    ),
    "run_timeout": Phrase("The answer took longer than this server allows.", "回答用时超过了服务器的限制。"),
    "step_limit": Phrase(
        "I reached my limit of steps. My work so far is kept.", "已达到步骤上限，已完成的工作会保留。"
    ),
    "attempts_exhausted": Phrase(
        "The server stopped several times during this answer.", "回答期间服务器多次停止。"
    ),
    "server_unavailable": Phrase(
        "The server is not available just now. Try again shortly.", "服务器暂时不可用，请稍后重试。"
    ),
    "storage_failed": Phrase("The server could not store the answer.", "服务器无法保存这条回答。"),
    "rolled_back": Phrase("This was cancelled and undone.", "已取消并撤销。"),
    "thread_paused": Phrase(
        "You sent this before my question, so it was not run. Answer the question, and then send it again.",
        "这条消息是在我提问之前发送的，因此没有处理。请先回答问题，再重新发送。",
    ),
    # Of a refused run
    "thread_busy": Phrase(
        "I am still answering. Wait, or send `/stop`.", "我还在回答。请稍候，或发送 `/stop`。"
    ),
    "already_answered": Phrase("That has been answered already.", "这个问题已经回答过了。"),
    "run_ended": Phrase("That answer has already ended.", "这条回答已经结束。"),
    "too_many_runs": Phrase(
        "You have {limit} answers under way, which is the limit. Wait for one, or send `/stop`.",
        "你已有 {limit} 个回答在进行中，达到了上限。请稍候，或发送 `/stop`。",
    ),
    "budget_spent": Phrase(
        "You have used today's tokens. The count starts again at 00:00 UTC.",
        "今天的 token 额度已用完，将在 UTC 00:00 重置。",
    ),
    "budget_reserved": Phrase(
        "Your answers under way need the rest of today's tokens. Try again when they have ended.",
        "进行中的回答占用了今天剩余的 token 额度，请等它们结束后重试。",
    ),
    "over_budget": Phrase(
        "Your budget is used up. It starts again on {resets_on}, at 00:00 UTC.",
        "你的预算已用完，将在 {resets_on} UTC 00:00 重置。",
    ),
    "over_budget_reserved": Phrase(
        "The answers under way need the rest of your budget. Try again when they have ended.",
        "进行中的回答占用了剩余的预算，请等它们结束后重试。",
    ),
    "disk_quota": Phrase(
        "Your files take all the room that you have. Delete some chats in the web app.",
        "你的文件已占满可用空间，请在网页中删除一些对话。",
    ),
    "limit_reached": Phrase("You have reached a limit. Try again later.", "已达到使用上限，请稍后重试。"),
    "model_not_allowed": Phrase(
        "You may not use the model {model}. `/models` lists those that you may.",
        "你无权使用模型 {model}。可用 `/models` 查看你能使用的模型。",
    ),
    "agent_not_allowed": Phrase(
        "You may not use this agent. Ask an admin.", "你无权使用这个智能体，请联系管理员。"
    ),
    "unknown_model": Phrase("The model {model} is no longer available.", "模型 {model} 已不可用。"),
    "assistant_not_found": Phrase("The agent is no longer available.", "这个智能体已不可用。"),
    "forbidden": Phrase("You are not allowed to do this.", "你没有执行此操作的权限。"),
    "conflict": Phrase(
        "That cannot be done just now. `/status` says what I am doing.",
        "现在无法执行此操作。可用 `/status` 查看当前状态。",
    ),
    # Of a refused sender
    "account_disabled": Phrase("Your account is disabled. Ask an admin.", "你的账号已停用，请联系管理员。"),
    "sender_unknown": Phrase(
        "I do not know you yet. If you have an account, open Settings, then Channels, in Sika's web app, and "
        "send me the /connect command that it shows. Otherwise ask an admin to let you in, as {sender}.",
        "我还不认识你。如果你有账号，请在 Sika 网页端打开“设置”中的“消息渠道”，"
        "把其中显示的 /connect 命令发给我。否则请让管理员为 {sender} 开通权限。",
    ),
    "link_code_invalid": Phrase(
        "That code is wrong, used or expired. For a new one, open Settings, then Channels, "
        "in Sika's web app.",
        "绑定码有误、已使用或已过期。请在 Sika 网页端打开“设置”中的“消息渠道”，重新获取。",
    ),
    # Of a refused file
    "uploads_disabled": Phrase("This server does not take files.", "此服务器不接收文件。"),
    "too_many_files": Phrase("Send at most {limit} files at once.", "一次最多发送 {limit} 个文件。"),
    "file_too_large": Phrase(
        "{name} is larger than the {size} that I can take.", "{name} 超过了我能接收的 {size}。"
    ),
    "file_name_invalid": Phrase(
        "That cannot be used as a file name. Rename the file.", "无法使用此文件名，请重命名。"
    ),
    "file_name_too_long": Phrase("That file's name is too long. Rename it.", "文件名太长，请重命名。"),
    "download_failed": Phrase(
        "I could not download {name}. Please send that message again.",
        "未能下载 {name}，请重新发送这条消息。",
    ),
    "file_elsewhere": Phrase(
        "I could not download {name}. It is not stored in Slack, so please upload it here.",
        "{name} 没有存储在 Slack 中，无法下载，请直接上传到这里。",
    ),
}
"""By an error's code. A phrase's slots take the error's `params`."""

CAUSES_WITHOUT_PARAMS = {
    "model_not_allowed": Phrase(
        "You may not use this model. `/models` lists those that you may.",
        "你无权使用这个模型。可用 `/models` 查看你能使用的模型。",
    ),
}
"""For a refusal that can also end a run, whose stored error has no `params`."""
