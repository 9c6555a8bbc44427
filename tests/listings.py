"""Runs the real nvdisasm once for each piece of code in a run. Its start takes half a second."""

import hashlib
import os
from pathlib import Path

from autocuda.binary import tools
from autocuda.binary.sass import decode

FOLDER = "AUTOCUDA_TEST_LISTINGS"


def share_listings():
    real = decode._listing

    def listing(arch, code):
        if FOLDER not in os.environ:
            return real(arch, code)
        tools.find("nvdisasm")  # which a test may have taken away
        path = Path(os.environ[FOLDER], f"{arch}-{hashlib.sha256(code).hexdigest()}")
        if not path.exists():
            (own := path.with_suffix(f".{os.urandom(8).hex()}")).write_text(real(arch, code))
            own.replace(path)
        return path.read_text()

    decode._listing = listing
