"""Remembers each limited test's peak in pytest's cache, for --heaptide-fail-on-increase."""

import hashlib

import pytest

from heaptide._reader import format_size

# Every small object counts, so the same test's peak moves a little with hash seeds and with the tests before it.
_NOISE_SHARE = 0.01
_NOISE_BYTES = 256


class History:
    def __init__(self, config: pytest.Config) -> None:
        self._cache: pytest.Cache | None = getattr(config, "cache", None)
        self._fails_on_increase: bool = config.option.heaptide_fail_on_increase

    def increase(self, test_id: str, peak_bytes: int) -> str | None:
        """The words of a failure, or None. While increases fail, the figure that is kept can only fall."""
        if not self._cache:
            return None
        key = f"heaptide/{hashlib.sha256(test_id.encode(errors='backslashreplace')).hexdigest()[:32]}"
        last = self._cache.get(key, None)
        if not self._fails_on_increase or not isinstance(last, int) or peak_bytes < last:
            self._cache.set(key, peak_bytes)
        elif peak_bytes > last * (1 + _NOISE_SHARE) + _NOISE_BYTES:
            return f"peak memory rose to {format_size(peak_bytes)}, from {format_size(last)} in the last run"
        return None
