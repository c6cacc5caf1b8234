"""oidc-provider-mock on the given port. It also checks PKCE, and spoils its next ID token on request."""

import sys
from operator import attrgetter

import flask
import oidc_provider_mock
from authlib import jose
from authlib.oauth2 import OAuth2Request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc.jwk import RSAKey
from oidc_provider_mock._app import OpenIDCode
from oidc_provider_mock._storage import storage

# The mock is written for an older Authlib, which had these attributes and asked for the claims another way.
for moved in ("data", "redirect_uri", "scope"):
    if not hasattr(OAuth2Request, moved):
        setattr(OAuth2Request, moved, property(attrgetter(f"payload.{moved}")))
OpenIDCode.resolve_client_private_key = lambda self, client: RSAKey.import_key(
    storage.jwk.as_dict(is_private=True)
)
OpenIDCode.get_client_claims = lambda self, client: {
    "iss": flask.request.host_url.rstrip("/"),
    "aud": [client.id],
}

app = oidc_provider_mock.app(require_nonce=True)
challenges, spoiling = set(), {}


def new_key():
    return jose.RSAKey.generate_key(is_private=True)


@app.post("/spoil")
def spoil():
    spoiling.update(flask.request.json)
    return {}


@app.post("/rotate")
def rotate():
    storage.jwk = new_key()
    return {}


@app.after_request
def inspect(response):
    request = flask.request
    if request.path == "/oauth2/authorize":
        challenges.add(request.args.get("code_challenge"))
    elif request.path == "/oauth2/token" and response.status_code == 200:
        if create_s256_code_challenge(request.form.get("code_verifier", "")) not in challenges:
            return flask.make_response({"error": "invalid_grant"}, 400)
        claims = jose.jwt.decode(response.json["id_token"], storage.jwk)
        key = new_key() if spoiling.get("foreign_key") else storage.jwk
        header = claims.header | {"kid": storage.jwk.as_dict()["kid"], "alg": spoiling.get("alg", "RS256")}
        payload = flask.json.dumps(claims | spoiling.get("claims", {}))
        signed = jose.JsonWebSignature(["RS256", "none"]).serialize_compact(header, payload, key)
        response.data = flask.json.dumps(response.json | {"id_token": signed.decode()})
        spoiling.clear()
    return response


if __name__ == "__main__":
    app.run("127.0.0.1", int(sys.argv[1]), debug=False)
