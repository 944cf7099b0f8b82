import numpy as np
import pytest

from crosslens.errors import ModelError
from crosslens.training.methods import METHODS


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("epochs", "0", 0),
        ("batch_size", np.int64(7), 7),
        ("learning_rate", "1e-3", 0.001),
        ("margin", 1, 1.0),
        ("half_precision", "No", False),
        ("half_precision", 1, True),
        ("pixels", "off", "off"),
    ],
)
def test_a_value_takes_its_settings_type(name, given, expected):
    value = getattr(METHODS["amc"].settings({name: given}), name)
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("epochs", "-1"),
        ("epochs", "2.5"),
        ("epochs", None),
        ("epochs", float("inf")),
        ("size", 0),
        ("margin", "nan"),
        ("margin", "1e9"),
        ("momentum", 1),
        ("half_precision", "maybe"),
        ("pixels", "on"),
    ],
)
def test_a_bad_value_gets_one_line_with_a_remedy(name, given):
    with pytest.raises(ModelError, match=rf"^The setting {name} cannot be .*\. (Choose from attend|Give a value).*\.$"):
        METHODS["amc"].settings({name: given})
