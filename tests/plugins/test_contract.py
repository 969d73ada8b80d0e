import numpy as np
import pytest

from timbrel.api import Encoder, Feature, Pooling, dense
from timbrel.common.errors import PluginError
from timbrel.testing import check_plugin


class Centering(Encoder, frozen=True):
    name = "centering"

    def encode(self, frames, learned):
        return frames - frames.mean(axis=0)


class Unseeded(Encoder, frozen=True):
    name = "unseeded"

    def train(self, training):
        return {"weights": np.random.default_rng().normal(size=3)}


class Normalizing(Encoder, frozen=True):
    name = "normalizing"

    def encode(self, frames, learned):
        with np.errstate(invalid="ignore"):
            return frames / np.linalg.norm(frames, axis=1, keepdims=True)


class Transposed(Feature, frozen=True):
    name = "transposed"

    def describe(self, block):
        return block.mel(8).T


class Median(Pooling, frozen=True):
    name = "median"

    def summarise(self, codes):
        return np.median(dense(codes), axis=0)


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (Centering(), "different result in blocks"),
        (Unseeded(), "trains differently"),
        (Normalizing(), "NaN"),
        (Transposed(), "returned shape"),
        (Median(), "different result in blocks"),
    ],
)
def test_check_plugin_detects_contract_violations(plugin, message):
    with pytest.raises(PluginError, match=f"`{plugin.name}` .*{message}"):
        check_plugin(plugin)
