"""The benchmark of adapting, through real commands."""

from support import slow

from wildnb.benchmarks.adaptation import time_adaptation
from wildnb.benchmarks.timing import BenchmarkContext
from wildnb.data.demo import example_dataset
from wildnb.utils.settings import load_workspace


@slow
def test_an_untrained_model_ranks_equally_with_and_without_a_past():
    result = time_adaptation(BenchmarkContext(example_dataset(3, 4), "cpu", load_workspace()), None, recipe="none")
    assert result["card"] >= 1 and result["ours"]["top1"] == result["again"]["top1"] > 0.5
