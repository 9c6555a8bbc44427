"""A client for the part of Runpod's REST API, version 2, that rents and ends pods."""

import hashlib
import math
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError

from autocuda import __version__
from autocuda.core.errors import Refusal
from autocuda.core.text import decode, one_line
from autocuda.executors.pods.records import KEY_VARIABLE

_LONGEST_PAUSE = 90  # the rate limit has longer windows too, which nobody would sit out
_TIMEOUT = 60
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_NEVER_SENT = (ConnectTimeoutError, ssl.SSLCertVerificationError)
_ADVICE = {
    401: "Check the API key in Runpod's console.",
    402: "Add credit to the account.",
    403: "Check that the API key may read and write pods, and that the account may use this GPU.",
    429: "Try again later.",
}


class ApiError(Exception):
    """A request failed. The message never holds the key."""

    def __init__(self, message: str, status: int | None = None, *, sent: bool = True) -> None:
        super().__init__(message)
        self.status = status
        self.passing = status is None or status in (408, 429) or status >= 500
        self.may_have_acted = sent and self.passing and status != 429


@dataclass(frozen=True)
class GpuOffer:
    id: str
    name: str
    price: float  # USD an hour, as listed


@dataclass(frozen=True)
class Sighting:
    """A pod as Runpod reports it."""

    id: str
    status: str
    price: float  # USD an hour, as billed
    destination: str | None
    port: int | None


def read_key(key_file: Path | None) -> str:
    source = "The key file" if key_file else KEY_VARIABLE
    try:
        text = decode(key_file.read_bytes()) if key_file else os.environ.get(source, "")
    except OSError as error:
        # Without the path, which is the key itself if the flag was misunderstood.
        raise Refusal(
            f"The key file cannot be read: {error.strerror}. --key-file takes the path of a file "
            "that holds a Runpod API key."
        ) from None
    if not key_file and not text.strip():
        raise Refusal(f"A Runpod API key is needed. Set {KEY_VARIABLE}, or give --key-file.")
    if not re.fullmatch(r"[\w.~+/-]+=*", text.strip(), re.ASCII):
        raise Refusal(f"{source} must hold a Runpod API key and nothing else.")
    return text.strip()


class _Retry(urllib3.Retry):
    def is_retry(self, method: str, status_code: int, has_retry_after: bool = False) -> bool:
        error = ApiError("", status_code)
        return error.passing and not (method == "POST" and error.may_have_acted)

    def parse_retry_after(self, retry_after: str) -> float:
        if (seconds := float(retry_after) if retry_after.isdecimal() else 0) > _LONGEST_PAUSE:
            raise ApiError(f"Runpod asks for a pause of {seconds:.0f} s. Try again later.", 429)
        return seconds


RETRY = _Retry(5, backoff_factor=0.5, raise_on_status=False)


class Runpod:
    def __init__(self, url: str, key: str) -> None:
        self.url = url.rstrip("/")
        self.key = key
        self._host = _checked_host(url)

    def mark(self, salt: str) -> str:
        """Enough to tell two keys apart, and no more."""
        return hashlib.sha256(f"{salt} {self.key}".encode()).hexdigest()[:8]

    def offers(self) -> list[GpuOffer]:
        """NVIDIA's cards in the secure cloud, whose pods have the public address rsync needs."""
        reply = self._request("GET", "/catalog/gpus")
        with _understood():
            return [
                GpuOffer(str(gpu["id"]), str(gpu["name"]), _price(gpu["price"]["secure"]))
                for gpu in reply["gpus"]
                if gpu["secure"] and gpu["manufacturer"] == "NVIDIA"
            ]

    def create(
        self, name: str, gpu: str, image: str, cuda: str, disk: int, public_key: str
    ) -> Sighting:
        """The API cannot tell a repeat from a new order, so one that may have acted is final."""
        body = {
            "name": name,
            "image": image,
            "cloud": "SECURE",
            "gpu": {"id": gpu, "count": 1, "minCudaVersion": cuda},
            "disk": disk,
            "ports": ["22/tcp"],
            "env": {"PUBLIC_KEY": public_key},
            "startSsh": True,
        }
        return _sighting(self._request("POST", "/pods", body))

    def get(self, pod_id: str) -> Sighting | None:
        try:
            return _sighting(self._request("GET", f"/pods/{pod_id}"))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def named(self, name: str) -> Sighting | None:
        query, asked = "", set()
        while query not in asked:
            asked.add(query)
            reply = self._request("GET", f"/pods{query}")
            with _understood():
                for pod in reply["pods"]:
                    if pod["name"] == name:
                        return _sighting(pod)
                pages = reply.get("pagination") or {}
                if not pages.get("hasNextPage"):
                    return None
                query = "?" + urlencode({"cursor": pages["nextCursor"]})
        raise ApiError("Runpod's list of pods goes round in a circle. Try again later.")

    def terminate(self, pod_id: str) -> bool:
        """False if this key sees no such pod."""
        try:
            self._request("DELETE", f"/pods/{pod_id}")
        except ApiError as error:
            if error.status == 404:
                return False
            raise
        return True

    def _request(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        headers = {"Authorization": f"Bearer {self.key}", "User-Agent": f"autocuda/{__version__}"}
        # urllib3 would repeat even a POST after an `other` error, such as one of TLS in mid-reply.
        retries = RETRY.new(other=0) if method == "POST" else RETRY
        options: dict[str, Any] = {"retries": retries, "timeout": _TIMEOUT, "redirect": False}
        try:
            with _pool_for(self._host) as pool:  # a stale connection would leave an order in doubt
                reply = pool.request(method, self.url + path, headers=headers, json=body, **options)
        except HTTPError as error:
            cause = getattr(error, "reason", error)
            sent = not any(isinstance(each, _NEVER_SENT) for each in (cause, *cause.args))
            message = f"No answer from {self.url}: {self._safe(cause)}. Check the network."
            raise ApiError(message, sent=sent) from None
        if reply.status >= 300:
            raise self._problem(reply)
        with _understood():
            return None if method == "DELETE" else reply.json()

    def _problem(self, reply: urllib3.BaseHTTPResponse) -> ApiError:
        try:
            problem = reply.json()
            detail = "; ".join([problem["detail"].rstrip("."), *(problem.get("errors") or [])])
        except (ValueError, TypeError, KeyError, AttributeError):
            detail = str(reply.reason)
        advice = _ADVICE.get(reply.status, "Try again later." if reply.status >= 500 else "")
        if reply.status < 400:
            advice = "The key is never sent across a redirect; check --api-url."
        message = f"Runpod answered {reply.status}: {self._safe(detail)}. {advice}".strip()
        return ApiError(message, reply.status)

    def _safe(self, words: object) -> str:
        return one_line(str(words).replace(self.key, "[key]"))[:400]


def _pool_for(host: str) -> urllib3.PoolManager:
    """urllib3 reads none of the system's proxy settings."""
    if host in _LOOPBACK or not (proxy := getproxies().get("https")) or proxy_bypass(host):
        return urllib3.PoolManager()
    url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth))
    return urllib3.ProxyManager(url.url, proxy_headers=login)


def _checked_host(url: str) -> str:
    try:
        parts = urlsplit(url)
        private = parts.scheme == "https" or (
            parts.scheme == "http" and parts.hostname in _LOOPBACK
        )
        plain = re.fullmatch(r"[\w.:/\[\]-]+", url, re.ASCII) and parts.port != 0
        if private and plain and parts.hostname:
            return parts.hostname
    except ValueError:
        pass
    raise Refusal(
        "--api-url must be an https address, or http on loopback, with no user name or query. "
        "Leave it out to use Runpod's own."
    )


@contextmanager
def _understood() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, AttributeError):
        raise ApiError(
            "Runpod's reply is not as its API describes. Try again, or update autocuda."
        ) from None


def _price(value: Any) -> float:
    if not 0 <= float(value) < math.inf:
        raise ValueError
    return float(value)


def _word(value: Any) -> str:
    """These go into URLs and onto ssh's command line."""
    if not re.fullmatch(r"\w[\w.:-]*", value, re.ASCII):
        raise ValueError
    return str(value)


def _sighting(pod: Any) -> Sighting:
    with _understood():
        direct = (pod.get("ssh") or {}).get("direct")
        return Sighting(
            _word(pod["id"]),
            _word(pod["status"]).lower(),
            _price(pod["cost"]),
            f"{_word(direct['username'])}@{_word(direct['host'])}" if direct else None,
            int(direct["port"]) if direct else None,
        )
