"""Best-subset selection."""

from stepaway.engine.fitting import codes
from stepaway.engine.fitting.response import Response
from stepaway.engine.methods.procedure import CompiledProcedure, DataShape, MethodSettings
from stepaway.engine.numerics.kernel import Floats, Ints, kernel
from stepaway.engine.search.criteria import CRITERION_NAMES
from stepaway.engine.search.parameters import NO_FINALIZER, MethodParameters
from stepaway.engine.search.subset import MAX_SUBSET_CANDIDATES, find_best_subset
from stepaway.engine.settings import SettingError
from stepaway.engine.tuning import paths
lazy from stepaway.engine.methods.selector import Selector


class BestSubset(CompiledProcedure):
    """Finds the exact optimum of a criterion over all subsets of the allowed terms."""

    name = "best-subset"
    supports_user_data = True
    uses_criterion = True

    def check_settings(self, method: MethodSettings) -> None:
        if method.uses_p_values:
            raise SettingError(
                "criterion", 'best-subset cannot use "p-value"; use one such as "aic" or "size"'
            )

    def check_data_shape(self, method: MethodSettings, shape: DataShape) -> None:
        if shape.column_count > MAX_SUBSET_CANDIDATES:
            raise SettingError(
                "procedure",
                f"best-subset is exact, so it takes at most {MAX_SUBSET_CANDIDATES} candidates, "
                f"not {shape.column_count:,}",
            )
        super().check_data_shape(method, shape)

    def build_parameters(
        self, method: MethodSettings, default_parameters: MethodParameters
    ) -> MethodParameters:
        parameters = default_parameters._replace(allows_reentry=True)
        if method.tuning_criterion:  # the tuned path finds the subsets, so no finalizer runs
            return parameters._replace(finalizer_index=NO_FINALIZER)
        return parameters

    def get_path_kind(self, method: MethodSettings) -> int | None:
        return paths.SUBSETS if method.tuning_criterion else None

    @staticmethod
    @kernel
    def finalize_model(
        selector: Selector,
        parameters: MethodParameters,
        x: Floats,
        response: Response,
        row_indices: Ints,
    ) -> None:
        """Replace the full model by the best subset, unless its fit stopped abnormally."""
        if selector.search.status.stop_code[0] == codes.NO_SEARCH:
            find_best_subset(
                selector.fit,
                selector.search,
                selector.subset_tree,
                parameters,
                parameters.term_count,
            )

    def describe_final_model(self, method: MethodSettings, size_text: str, row_count: int) -> str:
        if method.has_fixed_size:
            return f"Of all subsets of {size_text}, this one fits best."
        extreme = "highest" if method.criterion == "adjusted-r2" else "lowest"
        criterion_name = CRITERION_NAMES[method.criterion]
        return f"Of all subsets, this one of {size_text} has the {extreme} {criterion_name}."


COMPONENTS = [BestSubset()]
