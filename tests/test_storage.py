import pytest
import torch

from picca.errors import PiccaError
from picca.storage import DamagedFileError, load_state, save_state


def test_nested_state_comes_back_whole(tmp_path):
    state = {"a": [torch.arange(6).view(2, 3).T, {"b": torch.ones(2, dtype=torch.bfloat16)}], "c": 0.1}
    save_state(tmp_path / "state", state, 1)
    torch.testing.assert_close(load_state(tmp_path / "state", 1), state, rtol=0, atol=0)


def test_a_newer_format_is_not_mistaken_for_damage(tmp_path):
    save_state(tmp_path / "state", {}, 2)
    with pytest.raises(PiccaError, match="Upgrade picca") as raised:
        load_state(tmp_path / "state", 1)
    assert not isinstance(raised.value, DamagedFileError)


def test_a_pickle_is_never_loaded(tmp_path):
    torch.save({"weights": torch.ones(1)}, tmp_path / "state")
    with pytest.raises(DamagedFileError):
        load_state(tmp_path / "state", 1)
