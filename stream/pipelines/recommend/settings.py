"""The pipeline's settings, and what each action means."""

from typing import Annotated

from msgspec import Meta, structs

from learners.recommend import catalog
from learners.recommend.recommender import RecommenderSettings
from stream.decoding.interactions import NEEDED, Interaction
from stream.decoding.settings import InputSettings

LOOKUPS = ("similar_items", "similar_users", "cluster")
KINDS: dict[str | None, int] = {
    **dict.fromkeys(("request", *LOOKUPS), catalog.REQUEST),
    "follow": catalog.FOLLOW,
    "unfollow": catalog.UNFOLLOW,
    "link": catalog.LINK,
    "unlink": catalog.UNLINK,
    "withdraw": catalog.WITHDRAW,
    "restore": catalog.RESTORE,
}
_WEIGHTS = {
    **dict.fromkeys(("like", "cart", "addtocart", "add_to_cart"), 2.0),
    **dict.fromkeys(("buy", "purchase", "transaction"), 3.0),
    "dislike": -1.0,
}


class PipelineSettings(RecommenderSettings, frozen=True, kw_only=True):
    scope: Annotated[str, Meta(min_length=1)] | None = None
    actions: dict[str, Annotated[float, Meta(ge=-100, le=100)]] = {}  # noqa: RUF012 (msgspec copies it)
    input: InputSettings = InputSettings()

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = _WEIGHTS | {name.strip().lower(): weight for name, weight in self.actions.items()}
        if taken := weights.keys() & NEEDED.keys():
            raise ValueError(f"the action {min(taken)!r} has a built-in meaning, and can't be given a weight")
        if self.scope in Interaction.__struct_fields__:
            raise ValueError(f"`scope` must name a field of its own, such as a tenant or region, not {self.scope!r}")
        structs.force_setattr(self, "actions", weights)
