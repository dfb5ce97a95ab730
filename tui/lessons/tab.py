"""The Lessons tab: the list of lessons, and the player for the open one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from stepaway.engine.errors import InputError
from stepaway.scenarios.catalogue import list_bundled_lessons
from stepaway.scenarios.loading import read_toml
from stepaway.teaching.lessons import Lesson, load_lesson
from stepaway.teaching.progress_file import edit_progress, load_progress
from stepaway.tui.background import TaskQueue
from stepaway.tui.lessons.player import LessonPlayer
from stepaway.tui.palette import get_palette
from stepaway.tui.tab import StatusChanged, Tab, make_binding, make_clicker_bindings
from stepaway.tui.widgets.box import Column
from stepaway.tui.widgets.dialogs import ErrorDialog, Prompt
from stepaway.tui.widgets.lines import Paragraph, fit_text_to_width
from stepaway.tui.widgets.menu import Menu

_WELCOME_TEXT = (
    "These lessons show how stepwise regression misleads, and what to do instead. Each takes "
    "about three minutes. With half an hour, take 1 to 5, 10 and 13."
)
# The title of each part of the list, by the number of its first lesson.
_PART_TITLES = {"1": "The problem", "6": "A closer look", "13": "Remedies", "14": "Causation"}
_PART_WIDTH = 13
_TITLE_WIDTH = 37
_HELP_PARAGRAPHS = (
    "A page may ask for a prediction: press its number, and the answer follows. Highlighted "
    "numbers are computed live, from the replicate or the batch on the page.",
)


class LessonsTab(Tab):
    """Shows either the list of lessons or `player`. It starts with `lesson` open, if one is given.

    A lesson's key is its name if it is bundled, and its absolute path otherwise.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        make_binding("o", "open_file", "open file", "Open a lesson file of your own", True),
        make_binding("delete", "remove_lesson", "forget", "Take your own lesson off this list"),
        make_binding("escape", "show_list", "list", "Back to the list of lessons", "esc"),
        *make_clicker_bindings("Open the chosen lesson"),
    ]

    def __init__(self, lesson: Lesson | None, task_queue: TaskQueue) -> None:
        super().__init__(id="lessons")
        self.player = LessonPlayer(task_queue)
        self._initial_lesson = lesson
        self._bundled_lessons = {
            name: read_toml(path) for name, path in list_bundled_lessons().items()
        }
        self._summaries: dict[str, str] = {}  # by lesson key, in the menu's order
        self._menu = Menu()
        self._description = Paragraph(classes="about")
        self._welcome = Paragraph(classes="welcome")
        self._contents = Column(self._welcome, self._menu, self._description, id="contents")

    def compose(self) -> ComposeResult:
        self.player.display = False
        yield self._contents
        yield self.player

    def on_mount(self) -> None:
        self._welcome.show_text(_WELCOME_TEXT)
        self._update_lesson_menu()
        progress_by_key = load_progress().lessons
        unfinished_indices = (
            index
            for index, key in enumerate(self._summaries)
            if not (key in progress_by_key and progress_by_key[key].finished)
        )
        self._menu.highlighted = next(unfinished_indices, 0)
        if self._initial_lesson:
            self._start_lesson(self._initial_lesson)

    @property
    def help_blocks(self) -> Sequence[str]:
        return _HELP_PARAGRAPHS

    @property
    def status_items(self) -> Sequence[str]:
        lesson = self.player.lesson
        if lesson is None or not self.player.display:
            return ()
        return lesson.title, f"page {self.player.page_index + 1} of {len(lesson.pages)}"

    def get_hint(self) -> str:
        if self.player.display:
            return self.player.get_hint()
        return "↑↓ choose a lesson; enter opens it."

    def activate_tab(self) -> None:
        (self.player if self.player.display else self._menu).focus()

    def _update_lesson_menu(self) -> None:
        """List the bundled lessons, then the user's lesson files, each with its progress."""
        progress = load_progress()
        muted = get_palette(self.app.current_theme).muted
        titles = {}
        self._summaries = {}
        part_titles = {}
        for key, document in self._bundled_lessons.items():
            number = key.partition("-")[0]
            titles[key] = f"{number:>2}".ljust(4) + document["title"]
            part_titles[key] = _PART_TITLES.get(number, "")
            self._summaries[key] = document["summary"]
            lesson_progress = progress.get_lesson_progress(key)
            if lesson_progress.page > len(document["page"]):  # the lesson has since been shortened
                lesson_progress.page = 0
        user_keys = [key for key in progress.lessons if os.path.isabs(key)]
        for index, key in enumerate(user_keys):
            titles[key] = f"    {Path(key).stem}"
            part_titles[key] = "" if index else "Your own"
            self._summaries[key] = f"Press delete to take it off this list. Its file is {key}."
        lines = []
        for key, title in titles.items():
            lesson_progress = progress.get_lesson_progress(key)
            notes = []
            if lesson_progress.page > 0:
                notes.append(f"at page {lesson_progress.page + 1}")
            if scores := lesson_progress.predictions.values():
                notes.append(f"{sum(scores)} of {len(scores)} right")
            check_mark = "✓" if lesson_progress.finished else " "
            part_title = (part_titles[key].ljust(_PART_WIDTH), "bold")
            heading = f" {check_mark} {fit_text_to_width(title, _TITLE_WIDTH)} "
            lines.append(Text.assemble(part_title, heading, (", ".join(notes), muted)))
        self._menu.show_options(lines)

    def _start_lesson(self, lesson: Lesson) -> None:
        self._contents.display = False
        self.player.display = True
        self.player.start_lesson(lesson)
        self.post_message(StatusChanged())

    @property
    def _selected_lesson_key(self) -> str:
        return list(self._summaries)[self._menu.highlighted or 0]

    def on_option_list_option_highlighted(self) -> None:
        self._description.show_text(self._summaries[self._selected_lesson_key])

    def on_option_list_option_selected(self) -> None:
        try:
            self._start_lesson(load_lesson(self._selected_lesson_key))
        except InputError as error:
            self.app.push_screen(ErrorDialog(error))

    def on_lesson_finished(self) -> None:
        """Return to the list, with the next lesson highlighted."""
        self.action_show_list()
        keys = list(self._summaries)
        if self.player.lesson and self.player.lesson.key in keys:
            self._menu.highlighted = min(keys.index(self.player.lesson.key) + 1, len(keys) - 1)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "show_list":
            return self.player.display
        if (
            action == "remove_lesson"
            and self._summaries
            and self._selected_lesson_key in self._bundled_lessons
        ):
            return False
        return not self.player.display

    def action_advance_clicker(self, direction: int) -> None:
        """Handle a presentation clicker's forward (1) or back (-1) key."""
        if direction > 0:
            self._menu.action_select()
        else:
            self._menu.action_cursor_up()

    def action_remove_lesson(self) -> None:
        """Delete the highlighted lesson's progress, which unlists it. Its file is not touched."""
        with edit_progress() as progress:
            progress.lessons.pop(self._selected_lesson_key, None)
        self._update_lesson_menu()

    def action_open_file(self) -> None:
        def open_lesson(text: str) -> None:
            self.call_later(self._start_lesson, load_lesson(text))

        self.app.push_screen(Prompt("Open a lesson", "The path of a lesson file", "", open_lesson))

    def action_show_list(self) -> None:
        self._contents.display = True
        self.player.display = False
        self.player.grid_view.set_playing(False)
        self._update_lesson_menu()
        self.activate_tab()
        self.post_message(StatusChanged())
