from functools import partial

from aot.passes.merge_siblings import merge_siblings
from tests.passes.graphs import DESKTOP, MICROCONTROLLER, keeps, rewrites


def test_products_of_one_input_merge():
    rewrites(
        partial(merge_siblings, goal=DESKTOP),
        """
        graph(%0: f32[3,6])
          %1: f32[3,8] = matmul(%0, f32[6,8]{...}, f32[8]{...})
          %2: f32[3,8] = matmul(%0, f32[6,8]{...}, f32[8]{...})
          %3: f32[3,8] = map(%1, %2, expr=mul($0, $1))
          return %3
        """,
        """
        graph(%0: f32[3,6])
          %1: f32[3,16] = matmul(%0, f32[6,16]{...}, f32[16]{...})
          %2: f32[3,8] = view(%1, layout=[16,1])
          %3: f32[3,8] = view(%1, layout=[16,1]+8)
          %4: f32[3,8] = map(%2, %3, expr=mul($0, $1))
          return %4
        """,
    )


def test_so_do_convolutions_with_one_window():
    rewrites(
        partial(merge_siblings, goal=DESKTOP),
        """
        graph(%0: f32[1,5,3])
          %1: f32[1,5,8] = conv(%0, f32[8,3,3]{...}, f32[8]{...}, windows=(k3p1:1,), groups=1, fill=0)
          %2: f32[1,5,8] = conv(%0, f32[8,3,3]{...}, f32[8]{...}, windows=(k3p1:1,), groups=1, fill=0)
          %3: f32[1,5,8] = map(%1, %2, expr=mul($0, $1))
          return %3
        """,
        """
        graph(%0: f32[1,5,3])
          %1: f32[1,5,16] = conv(%0, f32[16,3,3]{...}, f32[16]{...}, windows=(k3p1:1,), groups=1, fill=0)
          %2: f32[1,5,8] = view(%1, layout=[80,16,1])
          %3: f32[1,5,8] = view(%1, layout=[80,16,1]+8)
          %4: f32[1,5,8] = map(%2, %3, expr=mul($0, $1))
          return %4
        """,
    )


def test_other_windows_stay_apart():
    keeps(
        partial(merge_siblings, goal=DESKTOP),
        """
        graph(%0: f32[1,5,3])
          %1: f32[1,5,8] = conv(%0, f32[8,3,3]{...}, f32[8]{...}, windows=(k3p1:1,), groups=1, fill=0)
          %2: f32[1,5,8] = conv(%0, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          %3: f32[1,5,8] = map(%1, %2, expr=mul($0, $1))
          return %3
        """,
    )


def test_other_epilogues_stay_apart():
    keeps(
        partial(merge_siblings, goal=DESKTOP),
        """
        graph(%0: f32[3,6])
          %1: f32[3,8] = matmul(%0, f32[6,8]{...}, f32[8]{...})
          %2: f32[3,8] = matmul(%0, f32[6,8]{...}, f32[8]{...}, epilogue=abs($0))
          %3: f32[3,8] = map(%1, %2, expr=mul($0, $1))
          return %3
        """,
    )


def test_outputs_would_have_to_be_copied():
    keeps(
        partial(merge_siblings, goal=DESKTOP),
        """
        graph(%0: f32[3,6])
          %1: f32[3,8] = matmul(%0, f32[6,8]{...}, f32[8]{...})
          %2: f32[3,8] = matmul(%0, f32[6,8]{...}, f32[8]{...})
          return %1, %2
        """,
    )


def test_not_on_a_microcontroller():
    keeps(
        partial(merge_siblings, goal=MICROCONTROLLER),
        """
        graph(%0: f32[3,6])
          %1: f32[3,8] = matmul(%0, f32[6,8]{...}, f32[8]{...})
          %2: f32[3,8] = matmul(%0, f32[6,8]{...}, f32[8]{...})
          %3: f32[3,8] = map(%1, %2, expr=mul($0, $1))
          return %3
        """,
    )
