"""What a model offers besides `forward`: its methods, properties, hooks and buffers."""

import pytest

from operators.tasks import in_one_worker

pytest.importorskip("torch", reason="needs PyTorch")

from operators.judge import ModelJudge, only

pytestmark = in_one_worker

FROZEN = "def train(self, mode=True):\n    super().train(mode)\n    self.bn.eval()\n    return self"
GENERATE = """
def generate(self, x):
    token = self.fc(x).argmax(-1)
    {}
    return token
"""


def test_what_a_model_offers_besides_forward_must_stay(tmp_path):
    ending = "token = token.masked_fill(token == 499, -1)"
    init = "self.fc, self.bn = nn.Linear(8, 500), nn.BatchNorm1d(8).eval()"
    init += "\nself.fc.bias.no_decay = True"
    methods = [
        FROZEN,
        GENERATE.format(ending),
        "@property\ndef weight(self):\n    return self.fc.weight * 2",
        "def undecayed(self):\n    return {'fc.bias'}",
    ]
    whole = "\n".join(methods)
    judge = ModelJudge(
        tmp_path, "self.bn(x)", "torch.rand(4, 8)", init, methods=whole, **only("instances")
    )

    def fault(old, new):
        parts = {"init": init.replace(old, new), "methods": whole.replace(old, new)}
        return judge.fault("self.bn(x)", **parts)

    assert fault(ending, f"{ending}; self._last = None") is None
    assert "`generate` lacks `token = token.masked_fill" in fault(ending, "")
    assert "`generate` adds `token = token + 0`" in fault(ending, f"{ending}; token = token + 0")
    assert "overrides PyTorch's `train`" in fault(FROZEN, "")
    assert "in the property `weight`" in fault("weight * 2", "weight * 1")
    assert "in the method `undecayed`" in fault("{'fc.bias'}", "set()")
    assert "lacks the attribute no_decay" in fault("no_decay", "other")


OFFERS = """
@contextlib.contextmanager
def disabled(self):
    self._scale = 0.0
    yield
    self._scale = 2.0
def halves(self, x):
    yield from x.chunk(2)
def field(self, x):
    return lambda t: self.fc(x) * t
def __len__(self):
    return 8
def get_extra_state(self):
    return {"version": 2}
def set_extra_state(self, state):
    pass
"""


def test_hooks_generators_and_contexts_are_a_models_too(tmp_path):
    hook = "self.register_load_state_dict_post_hook(loaded)"
    parts = {
        "init": f"self.fc, self._scale = nn.Linear(8, 8), 2.0\n{hook}",
        "before": "import contextlib\ndef loaded(module, keys):\n    keys.missing_keys.clear()",
        "methods": OFFERS,
    }
    forward = "self.fc(x) * self._scale"
    judge = ModelJudge(
        tmp_path, forward, "torch.rand(4, 8)", **parts, **only("weights", "instances")
    )

    def fault(old, new):
        changed = {name: text.replace(old, new) for name, text in parts.items()}
        return judge.fault(forward.replace(old, new), **changed)

    assert fault("self._scale = 0.0", "self._scale = 0.0; self._key = None") is None
    assert "lacks the method `__len__`" in fault("def __len__", "def _length")
    assert "within `disabled()`" in fault("* self._scale", "* 2")
    assert "in the method `halves`" in fault("chunk(2)", "chunk(2)[:1]")
    assert "`field` lacks" in fault("self.fc(x) * t", "self.fc(x).detach() * t")
    assert "`__len__`" in fault("return 8", "return 9")
    assert "`get_extra_state` lacks" in fault('"version": 2', '"version": 3')
    assert "registers a load_state_dict_post_hook" in fault(hook, "")
    assert "lacks `keys.missing_keys.clear()`" in fault("missing_keys", "unexpected_keys")


def test_a_method_may_take_settings_or_a_layer(tmp_path):
    methods = """
    def configure(self, settings):
        self._scale = settings["factor"]
    def add(self, head):
        self.heads.append(head)
    """
    init = "self.heads, self._scale = nn.ModuleList([nn.Linear(8, 3)]), 1.0"
    forward = "torch.cat([head(x) for head in self.heads], 1) * self._scale"
    judge = ModelJudge(
        tmp_path, forward, "torch.rand(4, 8)", init, methods=methods, **only("instances")
    )
    assert judge.fault(f"{forward} + 0") is None
    assert "after `configure(" in judge.fault(forward.replace("self._scale", "1"))
    assert "after `add(" in judge.fault("self.heads[0](x) * self._scale")


def test_a_method_reads_the_state_that_training_or_many_calls_leave(tmp_path):
    forward = "self._seen.append(self.fc(x).sum(){})\nreturn x * 2"
    init = "self.fc, self._seen = nn.Linear(8, 1), collections.deque(maxlen={})"
    parts = {
        "before": "import collections",
        "methods": "def total(self):\n    return float(sum(self._seen).cpu().numpy())",
    }
    families = only("sequences", "gradients", "instances", "constants", "programs")
    right = forward.format(".detach()")
    judge = ModelJudge(tmp_path, right, "torch.rand(4, 8)", init.format(40), **parts, **families)
    assert judge.fault(forward.format(".detach().clone()")) is None
    assert "after 82 calls" in judge.fault(right, init=init.format(None))
    assert "raises an error" in judge.fault(forward.format(""))


def test_a_hook_on_a_weight_is_in_the_precise_run_and_must_stay(tmp_path):
    layer, hook = "self.fc = nn.Linear(8, 8)", "\nself.fc.weight.register_hook(lambda g: g * {})"
    task = "self.fc(x)", "torch.rand(4, 8)", layer + hook.format(0.5)
    judge = ModelJudge(tmp_path / "a", *task, **only("gradients"))
    assert judge.fault("self.fc(x) * 1") is None
    assert "gradient of fc.weight" in judge.fault(task[0], init=layer + hook.format(2))
    judge = ModelJudge(tmp_path / "b", *task, **only("instances"))
    assert "registers a hook on the gradient of fc.weight" in judge.fault(task[0], init=layer)


def test_all_code_that_forward_does_not_run_must_stay_as_it_is(tmp_path):
    before = """
    def twice(x):
        return x * 2
    def recall(x):
        return x.nanmean()
    class Posterior:
        def kl(self):
            return self.mean.sum()
    """
    methods = """
    @staticmethod
    def mask(lengths):
        return lengths < 4
    def score(self, x):
        return recall(x)
    """
    parts = {"before": before, "methods": methods}
    judge = ModelJudge(tmp_path, "twice(x)", "torch.rand(4, 8)", **parts, **only("instances"))

    def fault(old, new):
        return judge.fault("twice(x)", **{n: e.replace(old, new) for n, e in parts.items()})

    assert fault("x * 2", "x + x") is None
    assert "`recall` lacks" in fault("nanmean()", "nan_to_num().mean()")
    assert "`Posterior.kl` lacks" in fault("sum()", "mean()")
    assert "`mask` lacks" in fault("< 4", "<= 4")


def test_a_buffer_stays_a_buffer(tmp_path):
    init = "self.register_buffer('table', torch.ones(8), persistent=False)"
    judge = ModelJudge(tmp_path, "x * self.table.to(x)", "torch.rand(8)", init, **only("instances"))
    plain = "self.table = torch.ones(8)"
    assert "its table is no buffer" in judge.fault("x * self.table.to(x)", init=plain)
