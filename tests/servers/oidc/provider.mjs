// A real OpenID Connect provider on loopback. Its sign-in page takes any login. See tests/servers/oidc_provider.py.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const { port, client } = JSON.parse(process.argv[2]);
const people = {}; // for each login: { lifetime, claims, down }, as a test set them, and what has happened since
const person = (login) => (people[login] ??= { refreshes: 0 });
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ ...client, application_type: "native", grant_types: ["authorization_code", "refresh_token"] }],
  jwks: { keys: [key] },
  cookies: { keys: ["for tests only"] },
  scopes: ["openid", "offline_access", "mail"],
  claims: { email: ["email", "email_verified"], profile: ["name"] },
  features: { devInteractions: { enabled: false }, introspection: { enabled: true, allowedPolicy: () => true } },
  pkce: { required: () => true },
  rotateRefreshToken: true, // and a spent one that comes back revokes the grant
  findAccount: (_, login) => ({
    accountId: login,
    claims: () => ({ sub: login, email: login, name: "Ann Meyer", ...person(login).claims }),
  }),
});
provider.on("grant.success", ({ oidc, body }) => {
  const who = person(oidc.entities.Account.accountId);
  who.refreshes += oidc.params.grant_type === "refresh_token";
  body.expires_in = who.lifetime ?? body.expires_in;
  who.token = oidc.entities.AccessToken.jti;
});

async function interact(request, response) {
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end(`<form method="post" action="${request.url}"><input name="login"><button>Sign in</button>
      <button name="refuse" value="1">Refuse</button></form>`);
  }
  const form = new URLSearchParams(await text(request));
  if (form.has("refuse")) return provider.interactionFinished(request, response, { error: "access_denied" });
  const accountId = form.get("login");
  const grant = new provider.Grant({ accountId, clientId: client.client_id });
  grant.addOIDCScope((await provider.interactionDetails(request, response)).params.scope);
  const grantId = (person(accountId).grant = await grant.save());
  return provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId } });
}

async function control(request, response) {
  const { login, revoke, ...changes } = JSON.parse(await text(request));
  const who = Object.assign(person(login), changes);
  if (revoke) await (await provider.AccessToken.find(who.token))?.destroy();
  if (revoke === "grant") await (await provider.Grant.find(who.grant)).destroy();
  response.end(JSON.stringify(who));
}

const serve = provider.callback();
createServer((request, response) => {
  if (request.url === "/control") return control(request, response);
  if (request.url === "/token" && Object.values(people).some((who) => who.down)) return response.writeHead(503).end();
  return (request.url.startsWith("/interaction/") ? interact : serve)(request, response);
}).listen(port, "127.0.0.1");
