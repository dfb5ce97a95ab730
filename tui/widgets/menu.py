"""An option list whose lines can be updated in place."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList


class Menu(OptionList):
    """An `OptionList` that keeps its highlighted index when its lines change."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "select", "open", key_display="enter")
    ]
    _option_texts: Sequence[Text] = ()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Disable paging while the list has no visible area, where Textual would raise."""
        return not action.startswith("page_") or self.scrollable_content_region.area > 0

    def show_options(self, lines: Sequence[Text]) -> None:
        """Display `lines`. Only changed ones are replaced, so an idle list is never repainted."""
        if len(lines) != len(self._option_texts):
            highlighted = self.highlighted or 0
            self.set_options([Content.from_rich_text(line) for line in lines])
            self.highlighted = min(highlighted, len(lines) - 1)
        else:
            for index, (old, new) in enumerate(zip(self._option_texts, lines, strict=True)):
                if old != new:
                    self.replace_option_prompt_at_index(index, Content.from_rich_text(new))
        self._option_texts = lines
