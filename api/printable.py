"""Define the base class of the public result objects."""

from stepaway.reports.document import Report
from stepaway.reports.formats.rendering import render_report, to_html
lazy from stepaway.api.annotations import ReportFormat


class Printable:
    """Displays a result as its report, in a terminal and in a notebook."""

    def build_report(self) -> Report:
        """Return the report, in a form that is independent of the output format."""
        raise NotImplementedError

    def render(self, format: ReportFormat = "table") -> str:
        """Return the report as text in `format`."""
        return render_report(self.build_report(), format)

    def __repr__(self) -> str:
        return self.render().rstrip()

    def _repr_html_(self) -> str:
        return to_html(self.build_report())
