// Connects with nothing but the URL: prints the page to open, waits for its redirect, and calls a tool twice.
import { once } from "node:events";
import { createServer } from "node:http";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const { revision, url, port } = JSON.parse(process.argv[2]);
const listener = createServer((_, response) => response.end()).listen(port, "127.0.0.1");
const redirected = once(listener, "request");
const redirectUrl = `http://127.0.0.1:${port}/callback`;
const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript", redirect_uris: [redirectUrl] },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => (kept.discovery = discovery),
  redirectToAuthorization: (page) => console.log(page.href),
};
const mode = revision === "2026-07-28" ? { pin: revision } : "legacy";
const newClient = () => new Client({ name: "interop", version: "1" }, { versionNegotiation: { mode } });
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });

const first = newTransport();
await newClient().connect(first).catch((error) => {
  if (!(error instanceof UnauthorizedError)) throw error;
});
const [request] = await redirected;
await first.finishAuth(new URL(request.url, redirectUrl).searchParams);

const client = newClient();
await client.connect(newTransport());
const results = [await client.callTool({ name: "list_folders" })];
const before = kept.tokens.refresh_token;
kept.tokens.access_token = "expired";
results.push(await client.callTool({ name: "list_folders" }));
console.log(JSON.stringify({ results, rotated: kept.tokens.refresh_token !== before }));
process.exit();
