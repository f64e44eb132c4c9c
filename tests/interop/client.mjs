// Makes the calls that its argument lists, and prints what the TypeScript client gave back for each.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { revision, server, calls } = JSON.parse(process.argv[2]);
const client = new Client(
  { name: "interop", version: "1" },
  {
    capabilities: { elicitation: { form: {} } },
    versionNegotiation: { mode: revision === "2026-07-28" ? { pin: revision } : "legacy" },
  },
);
const questions = [];
client.setRequestHandler("elicitation/create", ({ params }) => {
  questions.push(params.message);
  const fields = Object.keys(params.requestedSchema.properties);
  return { action: "accept", content: Object.fromEntries(fields.map((name) => [name, true])) };
});
await client.connect(
  server.url
    ? new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: server.headers } })
    : new StdioClientTransport({ ...server, stderr: "ignore" }),
);

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const answers = [];
for (const [name, args] of calls) {
  const asked = name.includes("://") ? client.readResource({ uri: name }) : client.callTool({ name, arguments: args });
  answers.push(await asked.then((result) => ({ result }), (error) => ({ thrown: String(error) })));
}
console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), tools, answers, questions }));
await client.close();
