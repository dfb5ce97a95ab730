"""The dialog that edits the data and method settings."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from stepaway.engine.files import write_text
from stepaway.scenarios.catalogue import get_data_directory
from stepaway.scenarios.validation import InvalidKeyError
from stepaway.scenarios.writing import format_scenario_toml
from stepaway.tui.data_sources import DataSource, GeneratedSource, remove_edited_suffix
from stepaway.tui.stepper.fields import SettingsFields, get_automatic_placeholders
from stepaway.tui.widgets.export import make_export_prompt
from stepaway.tui.widgets.field_list import FieldList, Form

PROCEDURE_DESCRIPTIONS = {
    "forward": "start empty, and add one at a time",
    "backward": "start full, and remove one at a time",
    "bidirectional": "add and remove, one at a time",
    "oracle": "fit the true model, with no search",
    "full": "fit all candidates, with no search",
    "shortlist": "search the true ones and a few others",
    "split": "search half of the rows, fit the rest",
    "best-subset": "find the best of all subsets",
    "marginal": "fit those that are strongest alone",
    "lasso": "shrink the estimates, some to 0",
    "ridge": "shrink the estimates, and keep all",
    "rfe": "remove the smallest estimate in turn",
    "bayes": "fit all candidates, with a prior",
    "trees": "fit those that a tree ensemble uses",
    "custom": "select with your own Python function",
    "estimator": "fit your own scikit-learn estimator",
}
_PROCEDURE_KEY = "method.procedure"


class _SettingsFieldList(FieldList):
    """A field list in which the procedure's description is that of the selected choice."""

    def arrange_rows(self) -> None:
        field = self._fields[_PROCEDURE_KEY]
        description = PROCEDURE_DESCRIPTIONS.get(self.texts[_PROCEDURE_KEY], "")
        self._fields[_PROCEDURE_KEY] = replace(field, description=description)
        super().arrange_rows()


class SettingsForm(Form):
    """Validates each edit, and passes the edited data source to `open_source` on Enter."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "apply_settings", priority=True),
        Binding("ctrl+s", "save_scenario"),
    ]

    def __init__(self, data_source: DataSource, open_source: Callable[[DataSource], None]) -> None:
        save_hint = " · ctrl+s save as scenario" if isinstance(data_source, GeneratedSource) else ""
        super().__init__("Settings", f"↑↓ move · ←→ choose · enter apply{save_hint} · esc cancel")
        self._settings_fields = SettingsFields(data_source)
        self._open_source = open_source
        self.field_list = _SettingsFieldList(
            self._settings_fields.fields, entry_width=20, reserved_row_count=2
        )
        applicable_keys = self._settings_fields.list_applicable_keys(self.field_list.texts)
        self.field_list.show_fields(applicable_keys, {}, {})

    def compose_body(self) -> ComposeResult:
        yield self.field_list

    def on_field_list_changed(self) -> None:
        self._validate_fields()

    def action_apply_settings(self) -> None:
        if self.is_active and (data_source := self._validate_fields(focuses_error=True)):
            self.dismiss()
            self._open_source(data_source)

    def action_save_scenario(self) -> None:
        data_source = self._validate_fields(focuses_error=True)
        if not isinstance(data_source, GeneratedSource):
            return
        study = data_source.replicate.scenario.study.select_cells(data_source.replicate.cell_index)
        document = self._settings_fields.build_document(self.field_list.texts)
        toml_text = format_scenario_toml(document, study)
        directory = get_data_directory("scenarios")
        with suppress(OSError):  # the export prompt reports a missing directory
            directory.mkdir(parents=True, exist_ok=True)
        writers = {".toml": lambda path: write_text(path, [toml_text])}
        file_name = f"my-{remove_edited_suffix(data_source.name)}.toml"
        self.app.push_screen(
            make_export_prompt(self.app, "Save as a scenario", file_name, writers, directory)
        )

    def _validate_fields(self, focuses_error: bool = False) -> DataSource | None:
        """Return the edited data source, or show the error beside its field and return None.

        Also update which fields are visible, and their placeholders.
        """
        texts = self.field_list.texts
        data_source = None
        error_messages = {}
        try:
            data_source = self._settings_fields.build_data_source(texts)
        except InvalidKeyError as error:
            error_messages[self._find_field_key(error.key)] = error.error_message
        placeholders = {}
        if isinstance(data_source, GeneratedSource):
            placeholders = get_automatic_placeholders(data_source.data_settings)
        applicable_keys = self._settings_fields.list_applicable_keys(texts)
        self.field_list.show_fields(applicable_keys, error_messages, placeholders)
        if error_messages and focuses_error:
            self.field_list.focus_field(*error_messages)
        return data_source

    def _find_field_key(self, error_key: str) -> str:
        """Return the key of the field that contains `error_key`, or else that of the procedure."""
        path = error_key.partition("[")[0]
        for key in self.field_list.texts:
            if path == key or path.startswith(f"{key}."):
                return key
        return _PROCEDURE_KEY
