"""Candidates come in blocks, such as the items of a questionnaire. Each block shares one factor."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from stepaway.engine.designs.design import DataSplit, Design, DesignParameters, apply_weighted_sum
from stepaway.engine.numerics.kernel import Floats, kernel
from stepaway.engine.numerics.linalg import assign_values, sum_values
from stepaway.engine.settings import MAX_CANDIDATES, SettingError, Settings, StrictInteger
from stepaway.engine.shared_data_settings import SharedDataSettings


class BlockSettings(Settings):
    """The block design adds this key to `[data]`."""

    block_size: StrictInteger = Field(
        5, ge=2, le=MAX_CANDIDATES, description="candidates in each block"
    )


class Exchangeable(Design):
    """All candidates form one block, so that every pair has correlation ρ.

    Column j is √(1 − ρ) zⱼ + √ρ f, where f is its block's factor. `scalars` holds ρ and the block
    size.
    """

    process = "correlated"
    structure = "exchangeable"
    data_keys: ClassVar[tuple[str, ...]] = ("sigma_x", "structure", "correlation")

    def get_block_size(self, data: SharedDataSettings) -> int:
        """Return the number of consecutive candidates that share a factor."""
        return data.candidates

    def build_parameters(self, data: SharedDataSettings) -> DesignParameters:
        return DesignParameters(np.array([data.correlation, self.get_block_size(data)], np.float64))

    def count_factors(self, data: SharedDataSettings) -> int:
        return math.ceil(data.candidates / self.get_block_size(data))

    def check_settings(self, data: SharedDataSettings) -> None:
        if data.correlation < 0:
            raise SettingError(
                "correlation", f"a shared correlation must be at least 0, got {data.correlation:g}"
            )

    @staticmethod
    @kernel
    def transform_column(
        parameters: DesignParameters, split: DataSplit, column_index: int, previous_value: float
    ) -> None:
        rho = parameters.scalars[0]
        block_index = column_index // int(parameters.scalars[1])
        apply_weighted_sum(
            split.x[column_index], math.sqrt(1 - rho), split.factors[block_index], math.sqrt(rho)
        )

    @staticmethod
    @kernel
    def multiply_by_covariance(parameters: DesignParameters, vector: Floats, out: Floats) -> None:
        rho = parameters.scalars[0]
        block_size = int(parameters.scalars[1])
        for start in range(0, len(vector), block_size):
            vector_block = vector[start : start + block_size]
            out_block = out[start : start + block_size]
            assign_values(out_block, sum_values(vector_block))
            apply_weighted_sum(out_block, rho, vector_block, 1 - rho)


class Blocks(Exchangeable):
    """Candidates have correlation ρ within each block of `block_size`, and 0 between blocks."""

    structure = "blocks"
    extra_settings = (BlockSettings,)
    data_keys = (*Exchangeable.data_keys, "block_size")

    def get_block_size(self, data: SharedDataSettings) -> int:
        return data.get_extra_settings(BlockSettings).block_size


COMPONENTS = [Exchangeable(), Blocks()]
