"""What answering one question costs: in time, in tokens, and in money at the user's prices."""

from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.workspace.config import Prices

_TOKENS_PER_PRICE = 1_000_000
_SECONDS_PER_HOUR = 3600


class Cost(NamedTuple):
    """The mean cost of a question. A part that is not known is None. The field names are keys of `--json`."""

    seconds: float | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None
    money: float | None = None

    @classmethod
    def mean(cls, costs: Sequence["Cost"]) -> "Cost":
        """The mean of several runs' costs. A part is known only if it is known for all of them."""
        return cls(*(None if None in values else fmean(values) for values in zip(*costs, strict=True)))


def cost_of(run: Run, split: str, prices: "Prices | None" = None) -> Cost:
    """A run's cost on a split. An endpoint is paid by the token, and a model on this machine by the hour."""
    cost = Cost(**run.cost.get(split, {}))
    if prices is None or cost.seconds is None:
        return cost
    if not run.spec.get("endpoint"):
        return cost if prices.hour is None else cost._replace(money=cost.seconds / _SECONDS_PER_HOUR * prices.hour)
    price = prices.tokens.get(run.spec["model"])
    if price is None or cost.input_tokens is None or cost.output_tokens is None:
        return cost
    money = (cost.input_tokens * price.input + cost.output_tokens * price.output) / _TOKENS_PER_PRICE
    return cost._replace(money=money)


def describe_cost(cost: Cost) -> str:
    """A cost in words, such as "0.21 s, 180 tokens in and 6 out". It is empty if nothing is known."""
    if cost.seconds is None:
        return ""
    text = f"{cost.seconds:.2g} s"
    if cost.input_tokens is not None:
        text += f", {cost.input_tokens:,.0f} tokens in"
    if cost.output_tokens:
        text += f" and {cost.output_tokens:,.0f} out"
    if cost.money is not None:
        text += f"; 1,000 cost {1000 * cost.money:.4f}"
    return text
