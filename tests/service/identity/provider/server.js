// A real OpenID Connect provider for the tests. Its argument is a JSON file of options.
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const { issuer, audience, keys, clients, roles, rolesIn } = JSON.parse(readFileSync(process.argv[2]));
const LOGIN_PAGE = `<!doctype html><html lang="en"><title>Provider</title>
<form method="post"><label>User <input name="user"></label><button>Log in</button></form>`;

const provider = new Provider(issuer, {
  clients,
  jwks: { keys },
  cookies: { keys: ["synthetic-cookie-key"] },
  pkce: { required: () => true },
  claims: { openid: ["sub"], email: ["email"], ...(rolesIn === "access_token" ? {} : { roles: ["roles"] }) },
  conformIdTokenClaims: rolesIn !== "id_token",
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, roles: roles[sub] }),
  }),
  extraTokenClaims: (_, token) => ({ roles: roles[token.accountId ?? token.clientId] }),
  renderError: (context, problem) => (context.body = problem),
  features: {
    devInteractions: { enabled: false }, // its pages load a font from another host
    clientCredentials: { enabled: true },
    resourceIndicators: {
      // Without this, an access token is opaque.
      enabled: rolesIn === "access_token",
      defaultResource: () => "urn:cssvm",
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({ scope: "", audience, accessTokenFormat: "jwt" }),
    },
  },
});

provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  if (context.method === "GET") {
    context.body = LOGIN_PAGE;
    return;
  }
  const { params } = await provider.interactionDetails(context.req, context.res);
  const accountId = new URLSearchParams(await text(context.req)).get("user");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = accountId
    ? { login: { accountId }, consent: { grantId: await grant.save() } }
    : { error: "access_denied" };
  context.status = 303;
  context.redirect(await provider.interactionResult(context.req, context.res, result));
});

provider.listen(new URL(issuer).port, "127.0.0.1");
