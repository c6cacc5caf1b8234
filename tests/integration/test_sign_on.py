"""Single sign-on, against a real provider process."""

import subprocess
import sys
import time
import uuid

import httpx
import pytest
from support.server import clean_environment, free_port, wait_for_port


@pytest.fixture(scope="module")
def provider():
    port = free_port()
    command = [sys.executable, "-m", "support.identity_provider", str(port)]
    with subprocess.Popen(command, env=clean_environment(AUTHLIB_INSECURE_TRANSPORT="1")) as process:
        try:
            wait_for_port(port, process)
            yield httpx.Client(base_url=f"http://127.0.0.1:{port}")
        finally:
            process.kill()


class Visit:
    """One person, who has an account at the provider."""

    def __init__(self, server, provider):
        self.server, self.provider = server, provider
        self.subject = uuid.uuid4().hex
        self.email = f"{self.subject}@example.com"
        self.browser = server.browser()
        self.claim()
        self.configure()

    def configure(self, **settings):
        entry = {"issuer": str(self.provider.base_url), "client_id": "sika", "client_secret": "hush-hush"}
        down = entry | {"issuer": f"http://127.0.0.1:{free_port()}", "display_name": "Down"}
        self.server.configure(auth={"oidc": {"providers": {"work": entry | settings, "down": down}}})

    def claim(self, **claims):
        self.provider.put(
            f"/users/{self.subject}", json={"email": self.email, "email_verified": True} | claims
        )

    async def callback(self, next_path="/", **form):
        sent = await self.browser.get("/v1/auth/oauth/work", params={"next": next_path})
        return httpx.URL(
            self.provider.post(sent.headers["location"], data={"sub": self.subject, **form}).headers[
                "location"
            ]
        )

    async def sign_on(self, next_path="/", **form):
        """Where the browser ends up."""
        return (await self.browser.get(await self.callback(next_path, **form))).headers["location"]


@pytest.fixture
async def visit(server, provider):
    await server.token()
    return Visit(server, provider)


async def test_the_whole_flow(visit, server, provider):
    listed = (await visit.browser.get("/v1/auth/providers")).json()["providers"]
    assert [(entry["id"], entry["display_name"]) for entry in listed] == [("work", "work"), ("down", "Down")]
    assert await visit.sign_on("/chats/1?x=y") == "/auth/callback?next=%2Fchats%2F1%3Fx%3Dy"
    first = await visit.browser.me()
    assert (first["email"], first["oauth_provider"], first["system_role"]) == (visit.email, "work", "user")
    assert (await visit.browser.post("/threads")).is_success

    provider.post("/rotate")
    visit.claim(email=f"Renamed-{visit.email}")
    visit.configure(admin_emails=[f"RENAMED-{visit.email}"], token_endpoint_auth_method="client_secret_basic")
    assert await visit.sign_on() == "/auth/callback?next=%2F"
    assert await visit.browser.me() == first | {"system_role": "admin"}
    assert "hush-hush" not in server.log


@pytest.mark.parametrize(
    ("spoiling", "reason"),
    [
        ({"claims": {"exp": int(time.time()) - 600}}, "expired"),
        ({"claims": {"aud": "someone-else"}}, "aud"),
        ({"claims": {"iss": "https://else.example"}}, "iss"),
        ({"claims": {"nonce": "replayed"}}, "nonce"),
        ({"foreign_key": True}, "bad_signature"),
        ({"alg": "none"}, "algorithm"),
    ],
)
async def test_a_bad_id_token_is_refused(visit, server, provider, spoiling, reason):
    provider.post("/spoil", json=spoiling)
    assert await visit.sign_on() == "/login?error=sso_failed"
    assert reason in server.log.rpartition("sign_on_failed")[2]
    assert "access_token" not in visit.browser.cookies


async def test_a_callback_counts_once_and_only_in_the_browser_that_began(visit, server):
    callback = await visit.callback()
    for browser, url in (
        (server.browser(), callback),
        (visit.browser, callback.copy_set_param("state", "é")),
    ):
        assert (await browser.get(url)).headers["location"] == "/login?error=sso_failed"
    thief = server.browser(Cookie=f"sika_sso_work={visit.browser.cookies['sika_sso_work']}")
    assert (await visit.browser.get(callback)).headers["location"].startswith("/auth/callback")
    assert (await thief.get(callback)).headers["location"] == "/login?error=sso_failed"


async def test_a_provider_that_is_down_or_says_no(visit, server):
    assert (await visit.browser.get("/v1/auth/oauth/down")).headers["location"] == "/login?error=sso_failed"
    assert await visit.sign_on(action="deny") == "/login?error=sso_failed"
    assert "access_denied" in server.log.rpartition("sign_on_failed")[2]


@pytest.mark.parametrize(
    "next_path", ["//else.example", "https://else.example", "/\\else.example", "/\t/else.example"]
)
async def test_next_stays_on_our_origin(visit, next_path):
    assert await visit.sign_on(next_path) == "/auth/callback?next=%2F"


async def test_who_is_let_in(visit, http):
    visit.claim(email_verified=False)
    assert await visit.sign_on() == "/login?error=sso_not_allowed"
    visit.claim()
    for settings in ({"allowed_email_domains": ["ample.com"]}, {"auto_create_users": False}):
        visit.configure(**settings)
        assert await visit.sign_on() == "/login?error=sso_not_allowed"

    invited = (
        await http.post("/v1/auth/users", json={"email": visit.email, "oauth_provider": "work"})
    ).json()
    visit.configure(auto_create_users=False, allowed_email_domains=["@Example.com"])
    await visit.sign_on()
    assert await visit.browser.me() == invited
    await http.patch(f"/v1/auth/users/{invited['id']}", json={"disabled": True})
    assert await visit.sign_on() == "/login?error=sso_not_allowed"


async def test_an_email_alone_takes_over_no_account(visit, server, provider):
    visit.claim(email=(await server.new_user(admin=True)).email)
    assert await visit.sign_on() == "/login?error=sso_account_exists"
    visit.claim()
    await visit.sign_on()
    namesake = Visit(server, provider)
    namesake.claim(email=visit.email)
    assert await namesake.sign_on() == "/login?error=sso_account_exists"


async def test_what_a_sign_on_does_to_an_account_is_logged(visit, server, http):
    await visit.sign_on()
    assert f'user_added {{"user": "{visit.email}", "admin": false, "by": "work"}}' in server.log
    visit.configure(admin_emails=[visit.email])
    await visit.sign_on()
    assert f'user_changed {{"user": "{visit.email}", "is_admin": true, "by": "work"}}' in server.log
    await http.patch(f"/v1/auth/users/{(await visit.browser.me())['id']}", json={"disabled": True})
    await visit.sign_on()
    assert "account_disabled" in server.log.rpartition(f'login_failed {{"user": "{visit.email}"')[2]


async def test_groups_follow_a_claim_and_an_admins_choice_stays(visit, server, http):
    async def groups_after(**claims):
        visit.claim(**claims)
        assert await visit.sign_on() == "/auth/callback?next=%2F"
        return [name for name, path in paths.items() if visit.email in (await http.get(path)).text]

    paths = {}
    for name in ("a", "b"):
        body = {"name": visit.subject + name, "sign_on_values": [f"Team-{name}"]}
        paths[name] = f"/groups/{(await http.post('/groups', json=body)).json()['group_id']}"
    visit.configure(groups_claim="realm_access.roles")
    assert await groups_after(realm_access={"roles": ["team-a", "other"]}) == ["a"]
    await http.patch(paths["b"], json={"member_ids": [(await visit.browser.me())["id"]]})
    assert await groups_after() == ["b"]

    visit.configure(groups_claim="groups")
    assert await groups_after(groups="Team-a") == ["a", "b"]
    visit.claim(_claim_names={"groups": "src1"})
    assert await visit.sign_on() == "/login?error=sso_not_allowed"


@pytest.mark.parametrize(
    ("claims", "is_let_in"), [({"xms_edov": True}, True), ({"xms_edov": False}, False), ({}, False)]
)
async def test_entra_id_vouches_for_an_address_by_its_own_claim(visit, provider, claims, is_let_in):
    provider.put(f"/users/{visit.subject}", json={"email": visit.email, "tid": "tenant"} | claims)
    assert (await visit.sign_on()).startswith(
        "/auth/callback" if is_let_in else "/login?error=sso_not_allowed"
    )
