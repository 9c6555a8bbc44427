"""For a command that a Ray worker has started."""

import os
import signal
import threading

from autocuda.core.errors import Refusal
from autocuda.gpu.device import Gpu, choose_gpu


def end_with_the_worker() -> None:
    """When stdin closes, this ends as it would on SIGTERM: cleanly, and with its agent."""
    numbers = signal.SIGINT, signal.SIGTERM
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)  # Ray's processes block SIGINT
    main_thread = threading.get_ident()

    def watch() -> None:
        os.read(0, 1)
        signal.pthread_kill(main_thread, signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def own_card(on_gpu: bool) -> Gpu | None:
    """Ray names it by an index, which NVML and CUDA may count differently. A UUID is the same."""
    card = choose_gpu() if on_gpu else None
    if on_gpu and not card:
        raise Refusal("Ray gave it a GPU, but NVML finds none there. Run `autocuda doctor` there.")
    os.environ["CUDA_VISIBLE_DEVICES"] = card.uuid if card else ""
    return card
