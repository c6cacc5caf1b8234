export const spending = {
  // Costs
  Cost: "费用",
  "Your costs": "你的费用",
  "Everyone's costs": "所有用户的费用",
  "Costs by user": "按用户统计的费用",
  "Costs by model": "按模型统计的费用",
  Month: "月份",
  Total: "合计",
  "Export CSV": "导出 CSV",
  "Deleted user": "已删除的用户",
  "No known price": "价格未知",
  "At least {amount}": "至少 {amount}",
  "To give a model a price, set its “pricing” in config.yaml. Earlier calls stay as they are.":
    "要为模型定价，请在 config.yaml 中设置它的“pricing”。此前的调用不受影响。",
  // A user's own limits
  "Your limits": "你的限额",
  "{amount} a day": "每天 {amount}",
  "{amount} a month": "每月 {amount}",
  "{amount} used": "已用 {amount}",
  "{size} for files": "文件空间 {size}",
  "{terms}, shared": "{terms}，共用",
  "{terms}, for each": "{terms}，每人单独计算",
  "All of “{group}” draw on it.": "由“{group}”的全体成员共用。",
  "Everyone draws on it.": "由所有用户共用。",
  "It starts again on {moment}.": "将于 {moment} 重置。",
  "Nothing is left of your budget ({budget}).": "你的预算（{budget}）已用完。",
  "{percent}% of your budget ({budget}) is used. Answers stop when it is gone.":
    "你的预算（{budget}）已用 {percent}%，用完后将停止回答。",
  // Budgets
  Budgets: "预算",
  "Answers stop when a budget is spent. A user's own replaces their groups', and a group's replaces everyone's. A shared one always holds.":
    "预算用完后将停止回答。用户自己的预算优先于用户组的，用户组的优先于全体用户的；共用预算始终有效。",
  "New budget": "新建预算",
  "No budgets yet": "还没有预算",
  "Budget of {name}": "{name} 的预算",
  "All users": "全体用户",
  "The group “{name}”": "用户组“{name}”",
  "Applies to": "适用对象",
  "One amount for all of them together": "所有成员共用这一额度",
  Amount: "额度",
  Unit: "单位",
  "Each month": "每月",
  "Each day": "每天",
  "By UTC.": "按 UTC 计算。",
  "Warn at (%)": "提醒阈值（%）",
  "Nearly spent": "即将用完",
  Spent: "已用完",
  "What was spent stays in the reports.": "已产生的用量仍会保留在报表中。",
  "These models have no price in {unit}, so this budget does not count them: {models}":
    "以下模型没有 {unit} 价格，不计入此预算：{models}",
  // Refusals
  "Your budget is used up.": "你的预算已用完。",
  "The answers under way need the rest of your budget.": "进行中的回答占用了剩余的预算。",
  "They already have a budget in this unit and period. Change that one.":
    "该对象已有相同单位和周期的预算，请直接修改它。",
  "Use a whole number of tokens.": "token 数必须是整数。",
  "The room for files is used up. Delete files or chats, or ask an admin for more.":
    "文件空间不足。请删除一些文件或对话，或请管理员增加空间。",
};
