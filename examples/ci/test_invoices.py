import pytest

from invoices import total_cents


@pytest.mark.limit_memory("1 MB")
def test_invoices_are_streamed() -> None:
    assert total_cents(50_000) == 12_475_000
