"""Other users of the card, its clocks and its limits. NVML and the driver are stood in for."""

import subprocess
import time

import pytest

from autocuda.gpu import watch
from support import KERNEL, LAYOUT, TOY, needs_gpu

# Another process, which computes for 3 s and comes only once.
VISIT = (
    "mkdir came && echo 1 > computing && echo 99 > utilisation"
    " && (setsid sh -c 'sleep 3; rm computing utilisation' >/dev/null 2>&1 &) && sleep 0.3"
)


def clocked(toy, card):
    """Each run sets the card's clock to its kernel's `mhz`."""
    setting = f"echo ${{mhz:-1500}} > {card.root}/new; mv {card.root}/new {card.root}/mhz"
    toy.commit({"bench.sh": f"{TOY['bench.sh']}{setting}; sleep 0.08\n"})
    toy.start("--max-pairs", "12")


def retries(trial):
    return [note for note in trial["notes"] if note.startswith("measured again")]


def test_a_process_that_starts_computing_leads_to_a_retry(toy, card):
    toy.start()
    # It comes during the candidate's first run, and the "gain" lasts as long as it stays.
    line = f'[ "$0" = check.sh ] || (cd {card.root}; {VISIT}) 2>/dev/null'
    trial = toy.trial(f"{line}; [ ! -e {card.root}/computing ] || small=5")
    assert retries(trial) == ["measured again, as another process was computing on the GPU"]
    assert (trial["status"], trial["speedup"]) == ("unchanged", 1)


def test_check_waits_for_the_card_too(toy, card):
    # The process comes when the noise is about to be measured, in the second copy's validation.
    visit = f"case $PWD in */001/*) (cd {card.root}; {VISIT}) 2>/dev/null;; esac\n"
    toy.commit({"check.sh": visit + TOY["check.sh"]})
    assert retries(toy.run("check")) == [
        "measured again, as another process was computing on the GPU"
    ]


def test_so_does_one_that_nvml_does_not_list_as_in_a_container(toy, card):
    toy.start()
    unlisted = VISIT.replace("echo 1 >", "echo 0 >")
    line = f'[ "$0" = check.sh ] || (cd {card.root}; {unlisted}) 2>/dev/null'
    trial = toy.trial(f"{line}; [ ! -e {card.root}/computing ] || small=5")
    assert (trial["status"], len(retries(trial))) == ("unchanged", 1)


def test_a_loss_on_a_card_that_was_busy_from_the_start_is_measured_again(toy, card):
    toy.start()
    subprocess.run(VISIT.replace("echo 1 >", "echo 0 >"), shell=True, cwd=card.root, check=True)
    trial = toy.trial(f"small=5; [ ! -e {card.root}/computing ] || small=50")
    assert (trial["status"], len(retries(trial))) == ("improved", 1)


class Card:
    """What NVML says. `lag` is how long the utilisation still shows work that has ended."""

    def __init__(self, computing, drawing, percent, lag=0):
        self.compute_processes = lambda: computing
        self.drawing_processes = lambda: set(range(drawing))
        self.utilisation = lambda: 100 if time.monotonic() < self.worked + lag else percent
        self.worked = time.monotonic()


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ((None, 0, 99), True),  # WSL2
        ((0, 1, 99), True),  # WSL2, with its X server listed
        ((1, 0, 99), True),  # a container that sees its own process alone
        ((2, 0, None), True),  # MIG
        ((1, 0, None), False),
        ((1, 0, 0, 0.05), False),
    ],
)
def test_when_a_card_is_busy(monkeypatch, readings, expected):
    monkeypatch.setattr(watch, "_SETTLING_SECONDS", 0.1)
    assert watch.busy(Card(*readings), ours=1) == expected


def test_waiting_for_our_own_work_to_fade_takes_a_small_part_of_a_measurement(monkeypatch):
    now, card = [0.0], Card(1, 0, 0, lag=0.5)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: now.__setitem__(0, now[0] + seconds))
    watcher = watch.GpuWatch(card)
    for _ in range(600):
        time.sleep(0.1)
        card.worked = time.monotonic()
        watcher.look(1)
    assert 63 < time.monotonic() < 67


def test_a_card_that_stays_busy_gives_no_verdict_and_loses_no_edit(toy, card):
    toy.start("--gpu-wait", "0.1")
    card.write({"computing": "1", "utilisation": "99"})
    trial = toy.trial("small=5")
    assert (trial["status"], trial["interrupted"]) == ("runtime_error", True)
    assert "another process was computing" in trial["reason"]
    assert toy.read("kernel.sh") == KERNEL + "small=5\n"
    assert "another process" in toy.run("finish", code=1)["reason"]
    card.write({"computing": "0", "utilisation": "0"})
    assert toy.run("trial", "-m", "Again")["status"] == "improved"


@pytest.mark.parametrize(
    ("readings", "flags"),
    [
        ({"computing": "2", "drawing": "3", "utilisation": "60"}, []),  # a desktop
        ({"computing": "1", "utilisation": "0"}, []),  # a notebook that holds memory
        ({"computing": "1", "utilisation": "99"}, ["--shared-gpu"]),
    ],
)
def test_what_is_normal_on_a_card(toy, card, readings, flags):
    card.write(readings)
    toy.start(*flags)
    trial = toy.trial("small=5")
    assert (trial["status"], retries(trial)) == ("improved", [])


def test_unequal_clocks_lead_to_retries_and_never_to_a_keep_that_they_explain(toy, card):
    clocked(toy, card)
    trial = toy.trial("mhz=1650 small=9.3 large=93")
    assert len(retries(trial)) == 2
    assert "1500 MHz and the candidate at 1650" in retries(trial)[0]
    assert (trial["status"], "higher clock" in trial["reason"]) == ("unchanged", True)
    assert toy.trial("mhz=1650 small=5 large=50")["status"] == "improved"


def test_a_power_cap_is_normal(toy, card):
    card.write({"reasons": "4"})
    clocked(toy, card)
    trial = toy.trial("mhz=1300 small=9 large=90")
    assert (trial["status"], trial["notes"]) == ("improved", [])


def test_bandwidth_over_the_peak_gets_a_note_on_the_cache_from_queried_limits(toy, card):
    toy.write({"project-layout.md": LAYOUT.replace("unit: ms", "unit: GB/s, better: higher")})
    assert toy.run("check")["environment"]["gpu"] == "A Card In No Table"
    assert toy.start()["baseline"]["notes"] == []
    gpu = toy.run("status")["gpu"]
    assert (gpu["name"], gpu["limits"]["l2_bytes"]) == ("A Card In No Table", 40 << 20)
    trial = toy.trial("small=1140")
    assert trial["status"] == "improved"
    assert trial["notes"] == [
        "toy 1 reaches 114% of the memory's peak bandwidth, which is to be expected if its data "
        "fits in the 40 MiB L2 cache"
    ]


BURNER = """#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <unistd.h>
__global__ void spin() { for (long long t = clock64(); clock64() - t < 20000000;) {} }
int main(int, char** seconds) {
  cudaFree(0), puts("ready"), fflush(stdout);
  for (time_t end = time(0) + atoi(seconds[1]); time(0) < end;)
    spin<<<1, 1>>>(), cudaDeviceSynchronize();
  sleep(atoi(seconds[2]));
}
"""


@needs_gpu
@pytest.mark.xdist_group("gpu")
@pytest.mark.parametrize(("busy", "idle", "expected"), [(6, 0, 1), (0, 60, 0)])
def test_on_a_real_card_only_a_process_that_computes_leads_to_a_retry(
    toy, tmp_path, busy, idle, expected
):
    (tmp_path / "burner.cu").write_text(BURNER)
    subprocess.run(["nvcc", "-arch=native", "burner.cu", "-o", "burner"], cwd=tmp_path, check=True)
    toy.start()
    with subprocess.Popen([tmp_path / "burner", str(busy), str(idle)], stdout=-1) as other:
        other.stdout.readline()
        trial = toy.trial("small=5")
        other.kill()
    assert (trial["status"], len(retries(trial))) == ("improved", expected)
