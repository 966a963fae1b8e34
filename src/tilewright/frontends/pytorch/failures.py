"""PyTorch's errors, cut down to what fits in a sentence of ours."""

_MOST_CHARACTERS = 400


def first_line(error: BaseException | str) -> str:
    """The start of a message. A line that only introduces the next is joined to it."""
    text = str(error).strip().replace(":\n", ": ") or type(error).__name__
    return " ".join(text.splitlines()[0].split())[:_MOST_CHARACTERS]
