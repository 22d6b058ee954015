import gc

import pytest

# Otherwise a helper's failed assertion does not show its values.
pytest.register_assert_rewrite("tests.library.judges")


def pytest_collection_finish():
    # The imported libraries live until the end, so the collector need not walk them each time.
    gc.freeze()
