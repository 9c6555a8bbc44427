"""Result formats, one to a file."""

from autocuda.measure.formats.nvbench import read_nvbench
from autocuda.measure.formats.regex import read_regex
from autocuda.measure.results import Results, Unreadable
from autocuda.project.metric import Metric
from autocuda.text import decode

MAX_BYTES = 256 << 20


def read_results(data: bytes, metric: Metric) -> Results:
    """Times come back in seconds. Raises Unreadable."""
    if len(data) > MAX_BYTES:
        raise Unreadable("the results are over 256 MiB")
    text = decode(data)
    if not text.strip():
        raise Unreadable("the results are empty")
    return read_regex(text, metric) if metric.format == "regex" else read_nvbench(text)
