import pytest

from aot.errors import CompileError
from aot.passes.order import check_order
from aot.passes.pipeline import SEQUENCE


def test_constants_may_not_be_folded_before_quantisation_is_read():
    with pytest.raises(CompileError, match=r"rewrite_quantization must run before propagate_constant: .* in float"):
        check_order(["propagate_constant", *SEQUENCE])


def test_a_pass_may_not_run_before_one_that_it_needs():
    with pytest.raises(CompileError, match="hoist_transposes must run after sink_transposes"):
        check_order(["hoist_transposes", *SEQUENCE])


def test_a_second_run_of_a_pass_is_checked_too():
    with pytest.raises(CompileError, match="eliminate_pad must run before store_padding"):
        check_order([*SEQUENCE, "eliminate_pad"])


def test_an_order_may_name_only_listed_passes():
    with pytest.raises(CompileError, match="names fuse_maps, which is not among the passes"):
        check_order([name for name in SEQUENCE if name != "fuse_maps"])
