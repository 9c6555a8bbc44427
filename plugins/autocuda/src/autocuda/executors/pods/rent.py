"""Renting a pod, and making sure that it is given back."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from autocuda.core.errors import Refusal, name_some
from autocuda.executors.pods import account, records, runpod, ssh
from autocuda.executors.pods.records import Pod
from autocuda.executors.pods.runpod import ApiError, GpuOffer, Runpod
from autocuda.executors.pods.watchdog import Watchdog

Say = Callable[[str], None]
PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0)  # seconds before each look for a pod


class PodFailure(Exception):
    """A pod was ordered, and did not come up. The message says what became of it."""


@dataclass(frozen=True)
class Order:
    gpu: str
    image: str
    cuda: str
    disk: int
    max_price: float | None
    wait: float
    api_url: str
    key_file: Path | None
    ssh_key: Path | None


def up(order: Order, say: Say, step: Say) -> Pod:
    """The pod either answers over SSH and becomes the default target, or is given back."""
    api = Runpod(order.api_url, runpod.read_key(order.key_file))
    others = records.live()
    identity, public_key = ssh.key_pair(order.ssh_key)
    offer = _choose(api, order)
    for other in others:
        say(f"note: {other.label} is still rented, at {other.price:.2f} USD an hour")
    say(f"renting one {offer.name}, listed at {offer.price:.2f} USD an hour")
    name, now = f"autocuda-{secrets.token_hex(6)}", time.time()
    pod = Pod(
        name=name,
        gpu=offer.name,
        image=order.image,
        api_url=api.url,
        key_file=str(order.key_file.absolute()) if order.key_file else None,
        key_mark=api.mark(name),
        identity=str(identity),
        asked=now,
        price=offer.price,
        counted=now,
    )
    pod.save()
    watchdog = Watchdog(pod, api.key)
    try:
        _create(pod, api, order, offer, public_key)
        say(f"{pod.label} is billing at {pod.price:.2f} USD an hour; waiting until it answers")
        _await(pod, api, order, step)
        with pod.changing():
            pod.ready = time.time()
    except Refusal:
        _give_back(pod, api, watchdog)
        raise
    except (PodFailure, ApiError) as error:
        raise PodFailure(f"{error}\n{_give_back(pod, api, watchdog)}") from None
    except BaseException:
        say(_give_back(pod, api, watchdog))
        raise
    watchdog.dismiss()
    return pod


def require_pod(target: str | None) -> None:
    """Refuses unless `given_back` could end this target."""
    pod = _rented(target)
    api = account.client_for(pod)
    if api.mark(pod.name) != pod.key_mark:
        try:
            account.refresh(pod, api)
        except ApiError as error:
            raise Refusal(f"{pod.label} could not be given back. {error}") from None


@contextmanager
def given_back(target: str, say: Say) -> Iterator[None]:
    """Ends the pod however the block ends, even if this process is killed."""
    pod = _rented(target)
    api = account.client_for(pod)
    watchdog = Watchdog(pod, api.key)
    try:
        yield
    finally:
        outcome = _give_back(pod, api, watchdog)
        with suppress(OSError):  # the terminal may be what ended the block
            say(outcome)


def _rented(target: str | None) -> Pod:
    if not target or not target.startswith(records.PREFIX):
        raise Refusal(
            f"There is no pod to give back: the GPU is {target or 'on this machine'}. Rent one "
            "with `autocuda gpu up`, or leave out --down-after."
        )
    return records.find_live(target)


def _give_back(pod: Pod, api: Runpod, watchdog: Watchdog) -> str:
    """Says what became of the pod."""
    try:
        account.end(pod, api)
    except BaseException as error:
        watchdog.submit()
        if not isinstance(error, ApiError | OSError | Refusal | KeyboardInterrupt):
            raise
        again = not isinstance(error, ApiError) or error.passing
        warning = account.still_billing(pod, str(error) or "Ending it was interrupted.")
        return f"{warning} A background process goes on trying." if again else warning
    watchdog.dismiss()
    return f"{pod.label} has ended, and cost about {pod.cost():.2f} USD."


def _choose(api: Runpod, order: Order) -> GpuOffer:
    try:
        offers = sorted(api.offers(), key=lambda offer: offer.price)
    except ApiError as error:
        raise Refusal(f"{error} Nothing was rented.") from None
    wanted = order.gpu.casefold()
    names = {offer: (offer.id.casefold(), offer.name.casefold()) for offer in offers}
    found = [offer for offer in offers if wanted in names[offer]]
    found = found or [offer for offer in offers if any(wanted in name for name in names[offer])]
    if len(found) != 1:
        choices = [f"{offer.name} ({offer.price:.2f})" for offer in found or offers]
        raise Refusal(
            f"{order.gpu!r} names {'several' if found else 'none'} of Runpod's GPUs. Give --type "
            f"one of these (USD an hour): {name_some(choices, 60)}."
        )
    if order.max_price and found[0].price > order.max_price:
        raise Refusal(
            f"The {found[0].name} is listed at {found[0].price:.2f} USD an hour. Raise "
            "--max-price, or choose another --type."
        )
    return found[0]


def _create(pod: Pod, api: Runpod, order: Order, offer: GpuOffer, public_key: str) -> None:
    try:
        seen = api.create(pod.name, offer.id, order.image, order.cuda, order.disk, public_key)
    except ApiError as error:
        if not error.may_have_acted:
            account.close(pod, "never made")
            full = " If none is free, try later or another --type." if error.status == 400 else ""
            raise Refusal(f"{error}{full} Nothing was rented.") from None
        for pause in PAUSES:
            time.sleep(pause)
            if account.refresh(pod, api):
                return
        raise PodFailure(f"The order was not confirmed, and is not repeated. {error}") from None
    account.record(pod, seen)


def _await(pod: Pod, api: Runpod, order: Order, step: Say) -> None:
    deadline, pause = time.monotonic() + order.wait, PAUSES[0]
    while True:
        try:
            seen = api.get(str(pod.id))
            # A pod this new may not be listed yet, so its absence proves nothing.
            state = f"its status is {seen.status}" if seen else "Runpod does not list it"
        except ApiError as error:
            if not error.passing:
                raise
            seen, state = None, str(error).rstrip(".")
        with pod.changing():
            if pod.ended is not None:
                raise PodFailure(f"{pod.label} was ended while it was coming up.")
        if seen:
            account.record(pod, seen)
            _require_sound(pod, order)
        if seen and seen.destination:
            step(f"{pod.label}: connecting, and installing what is missing")
            code, state = ssh.equip(pod, max(deadline - time.monotonic(), 15))
            if code == 0:
                return
            if code != ssh.UNREACHED:
                raise PodFailure(f"{pod.label} cannot be used: {state}. Choose another --image.")
        if time.monotonic() >= deadline:
            raise PodFailure(
                f"{pod.label} did not answer over SSH within {order.wait:g} s: {state}. Try again, "
                "with a longer --wait, or an --image that starts sshd when PUBLIC_KEY is set."
            )
        step(f"{pod.label}: {state}")
        time.sleep(max(min(pause, deadline - time.monotonic()), 0))
        pause = min(2 * pause, 5)


def _require_sound(pod: Pod, order: Order) -> None:
    if pod.status in ("error", "exited", "terminated"):
        raise PodFailure(
            f"{pod.label} stopped as it started, with the status {pod.status}. Check --image, and "
            "that --cuda is no older than the image's."
        )
    if order.max_price and pod.price > order.max_price:
        raise PodFailure(
            f"{pod.label} is billed at {pod.price:.2f} USD an hour. Raise --max-price, or choose "
            "another --type."
        )
