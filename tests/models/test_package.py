"""A solution at work on a user's model: what reaches it, and what goes to the original code."""

import copy
import pickle
import warnings
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

from autocuda.models.portable.dispatch import Dispatcher, OriginalCodeWarning  # noqa: E402
from autocuda.models.portable.domain import Domain, form_of, mode_of, settings_of  # noqa: E402


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.scale, self.calls = torch.nn.Linear(4, 4), 2.0, 0
        self.config = SimpleNamespace()

    def forward(self, x, flip=False):
        self.calls += 1
        return self.layer(x) * self.scale


def marking(twin):
    """Its answers are off by 100, which shows that it ran."""
    weight = twin.layer.weight.detach().clone()
    twin.layer.forward = lambda x: x @ weight.T + twin.layer.bias + 50
    return twin


@pytest.fixture
def net():
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("error", OriginalCodeWarning)
        model = Net().eval()
        domain = Domain(
            "cpu", settings_of(model), [["", "calls"]], {"forward": {}}, fixed_weights=True
        )
        for rows in (2, 8):
            domain.learn("forward", form_of({"x": torch.ones(rows, 4)}, 1, mode_of(model), "cpu"))
        model.dispatcher = [Dispatcher(model, marking, domain)].pop
        yield model


def offset(model, x=None, **options):
    x = torch.ones(3, 4) if x is None else x
    return round(float((model(x, **options) - model.layer(x) * model.scale).mean().detach()))


def test_a_validated_call_reaches_the_solution_and_its_state_reaches_the_model(net):
    assert (offset(net), offset(net), net.calls) == (100, 100, 2)
    net.calls = 7
    assert (offset(net), net.calls) == (100, 8)
    net.dispatcher().undo()
    assert offset(net) == 0 and "forward" not in vars(net)


@pytest.mark.parametrize(
    ("call", "why"),
    [
        (lambda net: offset(net, torch.ones(9, 4)), "outside the validated 2 to 8"),
        (lambda net: offset(net, torch.ones(4, 4).T), "strided"),
        (lambda net: offset(net, flip=True), "validated without flip"),
        (lambda net: offset(net.double(), torch.ones(3, 4).double()), "float64"),
        (lambda net: offset(net.train()), r"in train\(\)"),
        (lambda net: torch.enable_grad()(offset)(net), "with gradients"),
        (lambda net: torch.autocast("cpu")(offset)(net), "under autocast"),
        (lambda net: setattr(net, "scale", 3.0) or offset(net), "scale is 3.0"),
        (lambda net: (offset(net) and setattr(net, "scale", 2)) or offset(net), "scale is 2,"),
        (
            lambda net: net.layer.register_forward_hook(lambda *_: None) and offset(net),
            "with hooks",
        ),
        (lambda net: setattr(net.layer, "forward", torch.sin) or offset(net), "its own forward"),
        (lambda net: setattr(net, "layer", torch.nn.Identity()) or offset(net), "Identity"),
        (
            lambda net: (
                (offset(net) and setattr(net.layer, "__class__", torch.nn.Tanh)) or offset(net)
            ),
            "Tanh",
        ),
        (lambda net: setattr(net.config, "window", 4) or offset(net), "window is 4"),
    ],
)
def test_any_other_call_runs_the_original_and_says_why(net, call, why):
    with pytest.warns(OriginalCodeWarning, match=why):
        assert call(net) == 0


def test_so_does_a_call_under_a_transform_a_global_hook_or_another_default_type(net, request):
    def declined(why):
        return pytest.warns(OriginalCodeWarning, match=why)

    x, want = torch.ones(3, 4), net.layer(torch.ones(3, 4)) * net.scale
    with declined("transform of torch.func"):
        assert torch.allclose(torch.vmap(net)(x[None])[0], want)
    with declined("forward-mode"), torch.autograd.forward_ad.dual_level():
        assert offset(net) == 0
    with declined("global"), torch.nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert offset(net) == 0
    assert offset(net) == 100
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    with declined("float64 as the default"):
        assert offset(net, x) == 0


def test_a_package_with_no_kept_trial_claims_no_gain():
    from autocuda.models.package import package_files

    domain = {"card": "cpu", "calls": {}}
    evidence = {"domain": domain, "benchmark": "m", "torch": "2", "traces": False}
    for kept in ([], ["Fuse"]):
        made = package_files("p", {}, evidence | {"kept": kept, "notes": [], "operators": []}, [])
        for name in ("README.md", "pyproject.toml"):
            assert (b"faster" in made[name]) == bool(kept)


def test_another_card_runs_the_original(net):
    dispatcher = net.dispatcher()
    dispatcher.undo()
    dispatcher.domain.card = "NVIDIA H100"
    Dispatcher(net, marking, dispatcher.domain)
    with pytest.warns(OriginalCodeWarning, match="validated on NVIDIA H100"):
        assert offset(net) == 0


@pytest.mark.parametrize("assign", [False, True])
def test_a_solution_for_fixed_weights_is_applied_again_to_new_ones(net, assign):
    net.load_state_dict({name: each + 9 for name, each in net.state_dict().items()}, assign=assign)
    assert offset(net) == 100


def test_the_solution_comes_back_with_the_validated_mode(net):
    with pytest.warns(OriginalCodeWarning):
        offset(net.train())
    assert offset(net.eval()) == 100


def test_a_copy_has_the_original_code_and_weights_of_its_own(net):
    del net.dispatcher
    for other in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        other.layer.bias += 5
        assert offset(other) == 0


def test_joined_weights_can_still_be_saved_and_the_model_exported(net, tmp_path):
    from safetensors.torch import save_model

    def joining(twin):
        joined = torch.cat([twin.layer.weight, twin.layer.bias[None]])
        twin.layer.weight.data, twin.layer.bias.data = joined[:4], joined[4]
        twin.layer.forward = lambda x: x @ joined[:4].T + joined[4] + 50
        return twin

    (old := net.dispatcher()).undo()
    old.domain.fixed_weights = False
    Dispatcher(net, joining, old.domain)
    save_model(net, tmp_path / "saved")
    net.layer.bias += 7
    assert offset(net) == 100
    exported = torch.export.export(net, (x := torch.ones(3, 4),)).module()
    torch.testing.assert_close(exported(x), net.layer(x) * 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model, "scale", 3.0),
        lambda model: setattr(model.layer, "forward", torch.sin),
        lambda model: model.train(),
        lambda model: setattr(model.config, "window", 4),
    ],
)
def test_a_compiled_model_leaves_the_solution_once_a_setting_changes(net, change):
    (old := net.dispatcher()).undo()
    old.domain.fixed_weights, old.domain.moving = False, []
    del old.domain.settings["calls"]
    net.__class__ = type("Net", (Net,), {"forward": lambda self, x: self.layer(x) * self.scale})
    Dispatcher(net, marking, old.domain, traces=True)
    torch.compiler.reset()
    compiled, x = torch.compile(net, backend="eager", fullgraph=True), torch.ones(3, 4)
    assert round(float((compiled(x) - net.layer(x) * net.scale).mean())) == 100
    change(net)
    torch.testing.assert_close(compiled(x), net.layer(x) * net.scale)
