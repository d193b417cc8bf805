import warnings

import pytest

from benchmarks import postgres
from benchmarks.exports import FORMS, agreement
from sapwood import SapwoodWarning


@pytest.fixture(scope="session")
def server():
    """The address of a PostgreSQL server that only these tests use."""
    if (programs := postgres.programs_folder()) is None:
        pytest.skip(postgres.ABSENT)
    with postgres.throwaway_server(programs) as address:
        yield address


@pytest.fixture(params=FORMS)
def form(request):
    return request.param


@pytest.fixture
def agrees(form, request):
    """Assert that a model's export, run for real, gives the model's own answers."""
    server = request.getfixturevalue("server") if form == "postgresql" else ""

    def check(model, rows):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SapwoodWarning)
            found = agreement(getattr(model, "model_", model), rows, form, server)
        assert found.holds, found
        assert found.n_rows == len(rows)
        return found

    return check
