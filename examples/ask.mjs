// Asks Sika one question, through the official JavaScript SDK.
//
// Usage: npm install @langchain/langgraph-sdk @langchain/core
//        SIKA_TOKEN=... node examples/ask.mjs "What can you do?"
// SIKA_URL names another server.
import { Client } from "@langchain/langgraph-sdk";

const url = process.env.SIKA_URL ?? "http://127.0.0.1:2026";
const client = new Client({ apiUrl: `${url}/api/langgraph`, apiKey: process.env.SIKA_TOKEN });
const { thread_id } = await client.threads.create();
const input = { messages: [{ role: "user", content: process.argv[2] ?? "Hello" }] };

for await (const { event, data } of client.runs.stream(thread_id, "lead_agent", {
  input,
  streamMode: "messages-tuple",
})) {
  if (event === "error") throw new Error(data.message);
  if (event === "messages" && data[0].type !== "tool") {
    const { content } = data[0];
    process.stdout.write(typeof content === "string" ? content : content.map((b) => b.text ?? "").join(""));
  }
}
console.log();
