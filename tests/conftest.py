import pytest

# Otherwise a helper's failed assertion does not show its values.
pytest.register_assert_rewrite("tests.library.judges")
