import pytest

from tests.company.support import STATE_KEY


@pytest.fixture
def shared_state(redis):
    """The variables that make a gateway a replica."""
    return {"MAIL_STATE_URL": redis.url, "MAIL_STATE_KEY": STATE_KEY}
