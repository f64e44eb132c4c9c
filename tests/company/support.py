import json
import time
from concurrent.futures import ThreadPoolExecutor

from tests.servers.background import wait_until

STATE_KEY = "a key for the tests alone"
REJECTED = -32040


def at_once(job, items, threads=50):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(job, items))


def in_background(job, *arguments, **options):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(job, *arguments, **options)
    pool.shutdown(wait=False)
    return future


def with_password(client, password):
    return client.with_headers({"X-Mail-Password": password})


def send(client, subject):
    return client.call("send", to="bob@example.org", subject=subject, body="Hello.")


def audit_lines(path, count):
    """Lines are written a moment after their call has answered."""
    wait_until(lambda: path.exists() and path.read_text().count("\n") >= count)
    return [json.loads(line) for line in path.read_text().splitlines()]


def change_secrets(user, password=None, token=None):
    user.server.add_user(user.address, password or user.password, token or user.token)
    time.sleep(1.1)  # Dovecot looks at a password file once a second
