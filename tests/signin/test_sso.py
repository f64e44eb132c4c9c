"""`--sign-in sso`, against a real OpenID Connect provider and Dovecot's `oauth2` passdb."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.servers.background import wait_until
from tests.servers.ports import free_port
from tests.signin.support import App, answer_of, base_of, bearer, error_of, new_browser, submit, text_of
from tests.support.gateway import ALLOW_ALL, run_command

pytestmark = pytest.mark.servers("dovecot")


def at_provider(browser, sent_on, **fields):
    """Fill in the provider's page. Returns the URL at which the browser comes back to the gateway."""
    response = submit(browser, browser.get(sent_on.headers["location"], follow_redirects=True), **fields)
    while "/sso/callback" not in (url := response.headers["location"]):
        response = browser.get(response.url.join(url))
    return url


def come_back(app, user, **consent):
    return app.browser.get(at_provider(app.browser, submit(app.browser, app.page(), **consent), login=user.address))


def sign_in(app, user):
    return app.redeem(answer_of(come_back(app, user))["code"]).raise_for_status().json()


def make_due(provider, app, user):
    """Sign in with a token that is due for a refresh by the time this returns. The next ones will last."""
    provider.control(user, lifetime=1)
    tokens = sign_in(app, user)
    refreshes = provider.control(user, lifetime=3600)["refreshes"]
    time.sleep(1)
    return tokens, refreshes


def test_the_providers_token_opens_the_mailbox_and_stays_with_the_gateway(sso, provider, employee):
    tokens = sign_in(App(sso), employee)
    client = bearer(sso, tokens)
    assert client.call("draft", to="bob@example.org", subject="Hi", body="Hello").code is None
    assert employee.messages("Drafts")[0]["From"] == f"Ann Meyer <{employee.address}>"
    upstream = provider.control(employee)["token"]
    assert upstream not in str(tokens) and upstream not in sso.log
    assert bearer(sso, {"access_token": upstream}).call("list_folders").status == 401


def test_consent_is_asked_for_each_client(sso, employee):
    first, second = App(sso), App(sso, client_name="Second")
    sign_in(first, employee)
    second.browser = first.browser
    page = second.page()
    assert page.status_code == 200 and "Second" in text_of(page, "h1")


def test_consent_is_bound_to_the_browser(sso, employee):
    """Someone consents for their own client, and has the victim open the provider's address (CVE-2026-27124)."""
    app, victim = App(sso), App(sso).browser
    victim.get(f"{base_of(sso)}/account")
    callback = at_provider(victim, submit(app.browser, app.page()), login=employee.address)
    refused = victim.get(callback)
    assert refused.status_code == 400 and "location" not in refused.headers
    victim.cookies.update({name: value for name, value in app.browser.cookies.items() if name.startswith("sso-")})
    assert victim.get(callback).status_code == 400, "a planted cookie does not help"
    assert employee.login_attempts == 0


def test_the_providers_answer_counts_once_and_only_from_its_issuer(sso, employee):
    app = App(sso)
    for change in ({"iss": "https://evil.example"}, {"iss": ""}, {"code": "guessed"}, {"state": "other"}):
        app.browser = new_browser()
        callback = httpx2.URL(at_provider(app.browser, submit(app.browser, app.page()), login=employee.address))
        assert app.browser.get(callback.copy_merge_params(change)).status_code == 400
    kept = new_browser()
    kept.cookies = app.browser.cookies
    assert "code" in answer_of(app.browser.get(callback))
    assert app.browser.get(callback).status_code == kept.get(callback).status_code == 400


def test_an_id_token_of_another_sign_in_is_refused(sso, employee):
    app = App(sso)
    sent_on = submit(app.browser, app.page())
    sent_on.headers["location"] = str(httpx2.URL(sent_on.headers["location"]).copy_set_param("nonce", "other"))
    refused = app.browser.get(at_provider(app.browser, sent_on, login=employee.address))
    assert "location" not in refused.headers and employee.login_attempts == 0
    wait_until(lambda: "ID token" in sso.log)


def test_a_refusal_at_the_provider_reaches_the_client(sso):
    app = App(sso)
    answer = answer_of(app.browser.get(at_provider(app.browser, submit(app.browser, app.page()), refuse="1")))
    assert answer == {"error": "access_denied", "state": "xyz", "iss": base_of(sso)}


def test_the_mail_server_decides_whose_token_it_is(sso, provider, employee):
    provider.control(employee, claims={"email": "boss@example.org"})
    assert bearer(sso, sign_in(App(sso), employee)).call("list_folders").data["account"] == employee.address


def test_guessing_cannot_keep_a_person_out(sso, employee):
    guesses = [{"X-Mail-User": employee.address, "X-Mail-Oauth-Token": f"guess-{n}"} for n in range(6)]
    assert [sso.client(headers=guess).call("list_folders").code for guess in guesses][-1] == "SERVER_BUSY"
    assert bearer(sso, sign_in(App(sso), employee)).call("list_folders").code is None


def test_one_refresh_serves_all_calls_and_replicas(start_gateway, sso_env, redis, provider, employee):
    shared = sso_env | {"MAIL_STATE_URL": redis.url, "MAIL_STATE_KEY": "k" * 24}
    one = start_gateway(*ALLOW_ALL, env=shared)
    two = start_gateway(*ALLOW_ALL, "--public-url", base_of(one), env=shared)
    tokens, refreshes = make_due(provider, App(one), employee)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda replica: bearer(replica, tokens).call("list_folders"), [one, two] * 4))
    assert [result.code for result in results] == [None] * 8
    assert provider.control(employee)["refreshes"] == refreshes + 1


def test_a_rejected_token_is_replaced_and_an_outage_ends_nothing(sso, provider, employee):
    app = App(sso)
    client = bearer(sso, tokens := sign_in(app, employee))
    provider.control(employee, revoke="token", down=True)
    try:
        assert client.call("list_folders").status == 401
        assert client.call("list_folders").code == "CONNECTION_FAILED"
        assert app.refresh(tokens).status_code == 200
    finally:
        provider.control(employee, down=False)
    assert client.call("list_folders").code is None


def test_revoking_at_the_provider_ends_the_sign_in(sso, provider, employee):
    app = App(sso)
    tokens = sign_in(app, employee)
    provider.control(employee, revoke="grant")
    assert bearer(sso, tokens).call("list_folders").status == 401
    assert error_of(app.refresh(tokens)) == (400, "invalid_grant")
    assert bearer(sso, tokens).request("tools/list").status == 401


def test_doctor_checks_the_issuer_and_says_what_to_register(gateway_env, sso_env, provider, sso):
    env = gateway_env | sso_env | {"MAIL_PUBLIC_URL": base_of(sso), "MAIL_BIND": f"127.0.0.1:{free_port()}"}
    report = " ".join(run_command("doctor", env=env).stdout.split())
    assert f"{base_of(sso)}/sso/callback" in report and "openid email profile offline_access mail" in report
    assert "without a fetch: Claude, " in report and "needs direct HTTPS" in report
    assert (
        f"paste {sso.url}" in report
        and "answers with the sign-in" in report
        and sso_env["MAIL_SSO_CLIENT_SECRET"] not in report
    )
    for wrong in ({"MAIL_SSO_ISSUER": f"{provider.issuer}/other"}, {"MAIL_SSO_CLIENT_SECRET": "wrong"}):
        done = run_command("doctor", env=env | wrong)
        assert done.returncode == 1 and "--sso-" in done.stdout, done.stdout
