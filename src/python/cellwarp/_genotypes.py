"""Genotypes in memory."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellwarp import _elements
from cellwarp._core import Element
from cellwarp._errors import InputError


@dataclass(frozen=True)
class Genotypes:
    """Genotypes in memory, as tensorQTL's readers give them. They are not copied as a whole.

    Parameters
    ----------
    dosages
        Variants x donors: copies of the effect allele, from 0 to 2. NaN, -9 or -1 is missing.
    variants
        Indexed by variant, in the order of the genome, with the columns `chrom` and `pos` (from 1),
        and optionally `effect_allele` and `other_allele`.
    """

    __module__ = "cellwarp"

    dosages: pd.DataFrame
    variants: pd.DataFrame

    def __post_init__(self) -> None:
        for name in ("chrom", "pos"):
            if name not in self.variants:
                raise InputError(f"`variants` has no column {name!r}: {list(self.variants)}")
        if not self.variants.index.equals(self.dosages.index):
            raise InputError("`variants` and `dosages` must have the same variants as their index")

    def to_element(self) -> Element:
        def text(name: str) -> Element:
            values = self.variants.get(name, pd.Series("NA", self.variants.index))
            return Element.text(_elements.labels(values))

        return _elements.group(
            {
                "dosages": lambda: _elements.numbers(self.dosages.to_numpy()),
                "samples": lambda: Element.text(_elements.labels(self.dosages.columns)),
                "id": lambda: Element.text(_elements.labels(self.variants.index)),
                "position": lambda: _elements.numbers(self.variants["pos"].to_numpy(np.int64)),
                "chromosome": lambda: text("chrom"),
                "effect_allele": lambda: text("effect_allele"),
                "other_allele": lambda: text("other_allele"),
            }
        )
