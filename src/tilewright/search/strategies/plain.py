"""The strategies that learn nothing."""

from collections.abc import Iterator

from tilewright.search.strategies.history import History, KnobValues


def grid(history: History) -> Iterator[KnobValues]:
    """Every point in order. The last knob turns fastest, since it may depend on the others and they not on it."""
    for variant in list(history.knobs):
        wanted: dict[str, str] = {}
        while True:
            yield variant, wanted
            point = history.latest
            assert point is not None
            wanted = dict(point.choices)
            while wanted:
                knob, option = wanted.popitem()
                if later := point.offered[knob][point.offered[knob].index(option) + 1 :]:
                    wanted[knob] = later[0]
                    break
            else:
                break


def random(history: History) -> Iterator[KnobValues]:
    while True:
        yield history.draw()
