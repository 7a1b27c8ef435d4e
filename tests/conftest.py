import pytest


@pytest.fixture(params=["cpu"])
def backend(request):
    """The value of a `backend=` option: each test that takes it runs on every backend."""
    return request.param
