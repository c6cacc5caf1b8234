"""First start, passwords, cookies and tokens."""

import asyncio
import stat
from http.cookies import SimpleCookie

import pytest
from support.server import PASSWORD, eventually, run_cli

BEHIND_PROXY = {"trusted_proxies": ["127.0.0.1"]}


@pytest.fixture
async def user(server):
    await server.token()  # An admin, so that the server is set up.
    return await server.new_user()


def code(response):
    return response.status_code, response.json()["detail"]["code"]


def cookies(response):
    return SimpleCookie("; ".join(response.headers.get_list("set-cookie")))


async def test_only_the_printed_link_makes_the_first_admin_and_only_once(own_server):
    server = own_server(auth={"local": {"allow_registration": True}}).start()
    assert f"{server.url}/setup?token=" in server.log
    assert (await server.browser().get("/v1/auth/setup-status")).json()["needs_setup"]

    def attempt(route, email, **more):
        return server.browser().post(f"/v1/auth/{route}", json={"email": email, "password": PASSWORD, **more})

    assert code(await attempt("register", "a@example.com")) == (403, "setup_required")
    assert code(await attempt("initialize", "a@example.com")) == (403, "setup_token_invalid")
    assert code(await attempt("initialize", "a@example.com", token="é" * 40)) == (403, "setup_token_invalid")
    together = await asyncio.gather(
        *(attempt("initialize", f"{n}@example.com", token=server.setup_token) for n in range(4))
    )
    assert sorted(response.status_code for response in together) == [201, 409, 409, 409]
    (won,) = (response for response in together if response.is_success)
    assert won.json()["system_role"] == "admin"

    server.restart()
    assert server.log.count("/setup?token=") == 1
    still_in = await server.browser(Cookie=f"access_token={won.cookies['access_token']}").me()
    assert still_in == won.json()
    assert stat.S_IMODE((server.home / "secret.key").stat().st_mode) == 0o600


async def test_logging_in_and_out(server, user):
    browser = server.browser()
    jar = cookies(await browser.log_in(f"  {user.email.upper()} "))
    assert (jar["access_token"]["httponly"], jar["csrf_token"]["httponly"]) == (True, "")
    assert jar["access_token"]["max-age"] == jar["csrf_token"]["max-age"] == str(7 * 86_400)
    assert (await browser.me())["email"] == user.email
    assert (await browser.post("/threads")).status_code == 200

    await browser.post("/v1/auth/logout")
    assert not browser.cookies
    replayed = await server.browser(Cookie=f"access_token={jar['access_token'].value}").get("/models")
    assert code(replayed) == (401, "token_invalid")

    for_this_visit = cookies(await browser.log_in(user.email, remember_me="false"))
    assert [cookie["max-age"] for cookie in for_this_visit.values()] == ["", ""]


@pytest.mark.parametrize("remember", ["true", "false"])
async def test_a_new_password_keeps_a_login_as_long_as_it_was(server, remember):
    admin, browser = await server.new_user(admin=True), server.browser()
    change = {"current_password": PASSWORD, "new_password": "another password"}
    answers = [
        await browser.log_in(admin.email, remember_me=remember),
        await browser.post("/v1/auth/change-password", json=change),
        await browser.patch(f"/v1/auth/users/{admin.id}", json={"password": PASSWORD}),
    ]
    ages = [cookie["max-age"] for answer in answers for cookie in cookies(answer).values()]
    assert ages == ["604800" if remember == "true" else ""] * 6
    assert (await browser.me())["id"] == admin.id


async def test_a_planted_csrf_cookie_is_of_no_use(server, user):
    login = (await server.browser().log_in(user.email)).cookies["access_token"]
    planted = {"Cookie": f"access_token={login}; csrf_token=mine", "X-CSRF-Token": "mine"}
    assert code(await server.browser(**planted).post("/threads")) == (403, "csrf_failed")
    assert (await server.browser(**planted, **{"x-api-key": user.token}).post("/threads")).is_success


async def test_a_new_password_ends_the_other_logins(server, user):
    here, elsewhere = server.browser(), server.browser()
    await asyncio.gather(here.log_in(user.email), elsewhere.log_in(user.email))
    change = {"current_password": "not this one", "new_password": "caf\u00e9 au lait"}
    assert "current_password" in (await here.post("/v1/auth/change-password", json=change)).json()["detail"]
    assert (
        await here.post("/v1/auth/change-password", json=change | {"current_password": PASSWORD})
    ).is_success
    assert (await here.post("/threads")).is_success
    assert (await elsewhere.get("/models")).status_code == 401
    assert code(await elsewhere.log_in(user.email)) == (401, "invalid_credentials")
    assert (await elsewhere.log_in(user.email, "cafe\u0301 au lait")).is_success

    reset = run_cli(server.folder, "user", "reset-password", user.email, "--password-stdin", stdin=PASSWORD)
    assert reset.returncode == 0
    assert (await here.get("/models")).status_code == 401
    assert (await here.log_in(user.email)).is_success
    assert f"{user.email}\tuser\tpassword\tactive\n" in run_cli(server.folder, "user", "list").stdout


async def test_guesses_are_throttled_by_account_and_address_even_in_a_burst(server, user):
    server.configure(server=BEHIND_PROXY)
    guesser, owner = (server.browser(**{"X-Forwarded-For": f"192.0.2.{n}"}) for n in (1, 2))
    guesses = await asyncio.gather(*(guesser.log_in(user.email, f"guess number {n}") for n in range(9)))
    assert sorted(guess.status_code for guess in guesses) == [401] * 5 + [429] * 4
    assert 0 < int((await guesser.log_in(user.email)).headers["retry-after"]) <= 300
    assert (await owner.log_in(user.email)).is_success

    assert (await owner.log_in("my-secret@typed.here")).text == next(
        g.text for g in guesses if g.status_code == 401
    )
    assert f'login_failed {{"user": "{user.email}", "address": "192.0.2.1"}}' in server.log
    for secret in ("guess number", "my-secret", PASSWORD, owner.cookies["access_token"]):
        assert secret not in server.log


async def test_registration_is_off_unless_enabled(server, user):
    browser, form = server.browser(), {"email": f"New-{user.email}", "password": PASSWORD}
    assert code(await browser.post("/v1/auth/register", json=form)) == (403, "registration_disabled")
    server.configure(auth={"local": {"allow_registration": True}})
    assert (await browser.post("/v1/auth/register", json=form)).status_code == 201
    assert (await browser.me())["system_role"] == "user"
    again = await browser.post("/v1/auth/register", json=form | {"email": f"new-{user.email} "})
    assert code(again) == (409, "email_already_exists")


async def test_bearer_logins_and_personal_tokens_need_no_csrf_token_and_can_end(server, user):
    granted = await server.browser().post(
        "/v1/auth/token", data={"grant_type": "password", "username": user.email, "password": PASSWORD}
    )
    http = await server.http(granted.json()["access_token"])
    made = (await http.post("/v1/auth/tokens", json={"name": "laptop"})).json()
    brief = (await http.post("/v1/auth/tokens", json={"name": "brief", "expires_in_days": 1e-9})).json()
    listed = await http.get("/v1/auth/tokens")
    assert [token["name"] for token in listed.json()["tokens"]] == ["tests", "laptop", "brief"]
    assert made["token"] not in listed.text

    laptop = await server.http(made["token"])
    assert (await laptop.post("/threads")).is_success
    assert code(await (await server.http(brief["token"])).get("/models")) == (401, "token_expired")
    await http.delete(f"/v1/auth/tokens/{made['id']}")
    assert code(await laptop.get("/models")) == (401, "token_invalid")
    await http.post("/v1/auth/logout")
    assert code(await http.get("/models")) == (401, "token_invalid")


async def test_a_login_expires(server, user):
    server.configure(auth={"login_days": 1e-6})
    granted = await server.browser().post(
        "/v1/auth/token", data={"username": user.email, "password": PASSWORD}
    )
    http = await server.http(granted.json()["access_token"])

    async def expired():
        return "token_expired" in (await http.get("/models")).text

    assert await eventually(expired)


async def test_logging_in_behind_a_proxy(server, user):
    # This proxy drops the port from Host, and speaks plain HTTP to us.
    headers = {"Host": "sika.example.com", "Origin": "https://sika.example.com:8443"}
    refused = await server.browser(**headers).log_in(user.email)
    assert code(refused) == (403, "origin_not_allowed")
    for word in ("https://sika.example.com:8443", "http://sika.example.com", "server.public_url"):
        assert word in refused.json()["message"]
    server.configure(server={"public_url": "https://sika.example.com:8443/"})
    assert cookies(await server.browser(**headers).log_in(user.email))["access_token"]["secure"]

    forwarded = server.browser(
        Host="sika.example.com", Origin="https://sika.example.com", **{"X-Forwarded-Proto": "https"}
    )
    server.configure(server={"trusted_proxies": ["10.0.0.0/8"]})
    assert (await forwarded.log_in(user.email)).status_code == 403
    server.configure(server=BEHIND_PROXY)
    assert cookies(await forwarded.log_in(user.email))["csrf_token"]["secure"]


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"data": {"username": "a" * 20_000, "password": "b"}}, 413),
        ({"data": {"username": "a@example.com"}}, 422),
        ({"json": {"username": "a@example.com", "password": PASSWORD}}, 422),
        ({"files": {"username": ("a.txt", b"a")}}, 400),
    ],
)
async def test_a_bad_login_form_is_refused(server, request_, status):
    assert (await server.browser().post("/v1/auth/login/local", **request_)).status_code == status


async def test_what_was_made_with_no_login_stays_with_the_first_admin(own_server):
    server = own_server(arguments=["--no-auth"]).start()
    browser = server.browser()
    me, thread = await browser.me(), (await browser.post("/threads")).json()
    for method, change in (
        ("PATCH", {"system_role": "user"}),
        ("PATCH", {"disabled": True}),
        ("DELETE", None),
    ):
        assert (await browser.request(method, f"/v1/auth/users/{me['id']}", json=change)).status_code == 409

    run_cli(server.folder, "user", "add", "me@example.com", "--admin", "--password-stdin", stdin=PASSWORD)
    assert (await browser.get("/v1/auth/users")).json()["users"] == [me | {"email": "me@example.com"}]
    assert (await browser.get(f"/threads/{thread['thread_id']}")).is_success


async def test_right_passwords_sent_together_are_not_throttled(server, user):
    together = await asyncio.gather(*(server.browser().log_in(user.email) for _ in range(7)))
    assert [response.status_code for response in together] == [200] * 7


async def test_a_login_whose_cookies_the_browser_would_drop_is_refused(server, user):
    server.configure(server={"public_url": "https://sika.example.com"})
    past_the_proxy = server.browser(Host="box.test:2026", Origin="http://box.test:2026")
    refused = await past_the_proxy.log_in(user.email)
    assert code(refused) == (403, "origin_not_allowed")
    assert "Open https://sika.example.com" in refused.json()["message"]
    assert (await server.browser(Origin=server.url).log_in(user.email)).is_success


async def test_an_oauth_client_is_told_why_it_got_no_token(server, user):
    server.configure(server=BEHIND_PROXY)
    client, form = (
        server.browser(**{"X-Forwarded-For": "192.0.2.9"}),
        {"username": user.email, "password": "no"},
    )
    wrong, *_, throttled = [await client.post("/v1/auth/token", data=form) for _ in range(6)]
    assert code(wrong) == (401, "invalid_credentials")
    assert wrong.json()["error_description"] == "The email or the password is wrong."
    assert (throttled.status_code, throttled.json()["error"]) == (429, "invalid_grant")
    assert throttled.headers["retry-after"] in throttled.json()["error_description"]


async def test_an_empty_header_hides_no_credential(server, user):
    assert (await server.browser(Authorization="Bearer", **{"x-api-key": user.token}).me())["id"] == user.id
    browser = server.browser(**{"x-api-key": ""})
    await browser.log_in(user.email)
    assert (await browser.me())["id"] == user.id
    assert code(await browser.post("/threads", headers={"X-CSRF-Token": ""})) == (403, "csrf_failed")


async def test_logging_out_does_not_pretend_to_end_a_personal_token(server, user):
    refused = await (await server.http(user.token)).post("/v1/auth/logout")
    assert (refused.status_code, "Revoke it" in refused.text) == (409, True)
