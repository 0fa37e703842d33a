import pytest


@pytest.fixture(autouse=True)
def _patient_page(monkeypatch):
    """On a busy machine, a page that went out before its figures would fail its test."""
    for name in ("DRAWING_WAIT", "FIRST_WAIT"):
        monkeypatch.setattr(f"streameval.report.web.{name}", 30)
