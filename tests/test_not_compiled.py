import pytest

from streameval.reading import view


@pytest.mark.parametrize("is_compiled", [True, False])
def test_plain_python_is_warned_of_once(new_monitor, monkeypatch, caplog, is_compiled):
    monkeypatch.setattr(view, "is_compiled", lambda: is_compiled)
    view._warn_if_not_compiled.cache_clear()
    new_monitor("one")
    new_monitor("another")
    assert caplog.text.count("not compiled") == (not is_compiled)
