"""Integer division that rounds up, or leaves even parts."""


def ceil_div(total: int, part: int) -> int:
    return -(-total // part)


def round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


def even_sizes(total: int, most: int) -> dict[int, int]:
    """How many parts there are of each size, for as few parts as possible of nearly one size."""
    count = ceil_div(total, most)
    size, larger = divmod(total, count or 1)
    return {size + 1: larger, size: count - larger}


def even_parts(total: int, most: int) -> list[int]:
    return [size for size, count in even_sizes(total, most).items() for _ in range(count)]
