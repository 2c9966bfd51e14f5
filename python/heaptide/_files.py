"""Finds the command, the libraries and the header: inside the package, or in a checkout after `make`."""

import os

PACKAGE = os.path.dirname(os.path.abspath(__file__))
_CHECKOUT = os.path.dirname(os.path.dirname(PACKAGE))


def _find(name: str, checkout_folder: str) -> str:
    places = [os.path.join(PACKAGE, name), os.path.join(checkout_folder, name)]
    for path in places:
        if os.path.exists(path):
            return path
    raise FileNotFoundError(f"there is no {' or '.join(places)}: install heaptide again, or in a checkout run make")


def built(name: str) -> str:
    """The path of a product of the build, such as bin/heaptide."""
    return _find(name, os.path.join(_CHECKOUT, "build"))


def get_include() -> str:
    """The folder that holds heaptide.h."""
    return os.path.dirname(_find("include/heaptide.h", _CHECKOUT))
