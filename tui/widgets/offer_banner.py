"""The box above the first screen that shows a `LaunchOffer`."""

from rich.text import Text
from textual.widgets import Static

from stepaway.engine.text import sanitise_line
from stepaway.tui.launch_offer import LaunchOffer


class OfferBanner(Static):
    """Shows the text of `offer`, with its key hints in bold below."""

    def __init__(self, offer: LaunchOffer) -> None:
        super().__init__(Text.assemble(sanitise_line(offer.text), "\n", (offer.key_hints, "bold")))
        self.offer = offer
        self.border_title = offer.title
