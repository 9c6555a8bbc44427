import json
import random
from dataclasses import replace

import pytest

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.core.git import Repository
from autocuda.proposers.agent.brief import restored_brief, write_brief
from autocuda.proposers.agent.history import History
from autocuda.proposers.agent.options import amend
from autocuda.proposers.agent.scheduler import Brief


@pytest.mark.parametrize("letters", ["ab ", "漢字🙂 ", "{}%\n"])
def test_a_brief_stays_under_8_kb_and_keeps_every_section(letters, started):
    draw = random.Random(1)
    kept, lost = started.trial("small=5"), started.trial("small=9")
    [state, _] = kept["states"].values()

    def words(most):
        return "x" + "".join(draw.choices(letters, k=draw.choice([5, most])))

    with (started.root / "experiments/t/ledger.jsonl").open("a") as ledger:
        for number in range(3, 1000):
            states = {f"{words(200)}{number}": state | {"speedup": 1.0}}
            trial = draw.choice([kept | {"states": states}, lost])
            trial = trial | {"trial": number, "message": words(900), "reason": words(900)}
            note = {"schema": 1, "event": "note", "text": words(900)}
            print(json.dumps(trial), json.dumps(note), sep="\n", file=ledger)
    campaign = Campaign(Repository(started.root), "t")
    config, options = CampaignConfig.of(campaign), amend(None, {"goal": "g" * 1000})
    last = {"iteration": 9, "outcome": "done", "summary": letters * 500}
    history = replace(History.of(campaign), last_iteration=last, options=options)
    for dealt in [Brief("refine"), Brief("research"), Brief("draft"), Brief("draft", 7)]:
        brief = write_brief(config, history, options, dealt)
        assert len(brief.encode()) < 8000
        assert options.goal in brief and "\n- 999. x" in brief
        for title in ("States", "The last iteration", "Kept", "Lessons", "Tried"):
            assert brief.split(f"## {title}")[1].split("\n")[1] != "- and more"
    assert len(restored_brief(config, history, driven=True).encode()) <= 4000
