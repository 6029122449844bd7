"""The `Hotspot` class."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from cellwarp import _core, _elements
from cellwarp._errors import InputError
from cellwarp.hotspot import _steps, modules

T = TypeVar("T")
Constructor = TypeVar("Constructor", bound=Callable[..., None])


def _some(names: Iterable[Any]) -> str:
    listed = [repr(name) for name in names]
    return ", ".join(listed[:5]) + (f" and {len(listed) - 5} more" if listed[5:] else "")


def _require_one_source(**sources: Any) -> None:
    given = [name for name, source in sources.items() if source is not None]
    if len(given) != 1:
        raise InputError(
            f"give exactly one of {_some(sources)} to say which cells are alike, "
            f"not {_some(given) or 'none'}"
        )


def _require_cells_as_leaves(tree: Any, cells: pd.Index) -> None:
    parents, names = _steps.flatten_tree(tree)
    inner = set(parents)
    leaves = Counter(name for node, name in enumerate(names) if node not in inner)
    wanted = Counter(cells)
    if leaves != wanted:
        raise InputError(
            "the leaves of `tree` must be named as the cells. "
            f"Cells without a leaf: {_some(wanted - leaves) or 'none'}; "
            f"leaves without a cell: {_some(leaves - wanted) or 'none'}"
        )


def _legacy_arguments(
    counts: pd.DataFrame,
    model: str = "danb",
    latent: Any = None,
    distances: Any = None,
    tree: Any = None,
    umi_counts: Any = None,
) -> dict[str, Any]:
    """The constructor's arguments for a genes x cells table."""
    from anndata import AnnData

    _require_one_source(latent=latent, distances=distances, tree=tree)
    for name, given in {"latent": latent, "distances": distances, "umi_counts": umi_counts}.items():
        if given is not None and np.shape(given)[0] != counts.shape[1]:
            raise InputError(
                f"`{name}` has {np.shape(given)[0]} rows but `counts` has {counts.shape[1]} "
                "columns; `counts` must be genes x cells"
            )

    values = counts.to_numpy()
    opened = _steps.open_counts(values)
    depth = _steps.run(opened.cell_sums) if umi_counts is None else np.asarray(umi_counts)
    genes = counts.index
    if constant := _steps.run(opened.constant_genes):
        print(f"Leaving out {len(constant)} genes that do not vary")
        values, genes = np.delete(values, constant, axis=0), genes.delete(constant)

    adata = AnnData(
        values.T,
        obs=pd.DataFrame({"total_counts": depth}, index=counts.columns.astype(str)),
        var=pd.DataFrame(index=genes.astype(str)),
    )
    arguments = {"model": model, "tree": tree, "umi_counts_obs_key": "total_counts"}
    if latent is not None:
        adata.obsm["latent"] = np.asarray(latent)
        arguments["latent_obsm_key"] = "latent"
    if distances is not None:
        is_sparse = _elements.is_sparse(distances)
        adata.obsp["distances"] = distances if is_sparse else np.asarray(distances)
        arguments["distances_obsp_key"] = "distances"
    return {"adata": adata, **arguments}


def _also_legacy(constructor: Constructor) -> Constructor:
    """Before Hotspot 1.0 the constructor itself took the arguments of `legacy_init`."""

    @functools.wraps(constructor)
    def either(self: Any, *arguments: Any, **keywords: Any) -> None:
        if "counts" in keywords or (arguments and isinstance(arguments[0], pd.DataFrame)):
            constructor(self, **_legacy_arguments(*arguments, **keywords))
        else:
            constructor(self, *arguments, **keywords)

    return either  # type: ignore[return-value]


class Hotspot:
    """Finds genes that vary smoothly over similar cells, and their modules.

    Call `create_knn_graph`, `compute_autocorrelations`, `compute_local_correlations`,
    `create_modules` and `calculate_module_scores` in that order. Each step reads the attributes
    afresh, so `neighbors`, `weights` or `modules` may be replaced in between.

    Parameters
    ----------
    adata
        Cells x genes, without constant genes.
    layer_key
        The layer that holds the counts; by default `X`.
    model
        The null model: "danb", "bernoulli", "normal" or "none".
    latent_obsm_key, distances_obsp_key, tree
        Exactly one of these says which cells are alike. `tree` is an ete3 node.
    umi_counts_obs_key
        The column with each cell's depth; by default the sum over the genes given.
    use_gpu
        Computes on the first GPU. Otherwise all cores are used, whatever a step's `jobs` says.
    """

    @_also_legacy
    def __init__(
        self,
        adata: Any,
        layer_key: str | None = None,
        model: str = "danb",
        latent_obsm_key: str | None = None,
        distances_obsp_key: str | None = None,
        tree: Any = None,
        umi_counts_obs_key: str | None = None,
        use_gpu: bool = False,
    ) -> None:
        _require_one_source(
            latent_obsm_key=latent_obsm_key, distances_obsp_key=distances_obsp_key, tree=tree
        )
        _steps.null_model(model)
        if tree is not None:
            _require_cells_as_leaves(tree, adata.obs_names)
        if use_gpu and not _core.gpus():
            raise RuntimeError("`use_gpu=True`, but no GPU can be used; `cellwarp doctor` says why")

        self.adata = adata
        self.layer_key = layer_key
        self.model = model
        self.tree = tree
        self.use_gpu = use_gpu
        self.counts = self._counts_from_anndata(adata, layer_key)
        self.distances = None if distances_obsp_key is None else adata.obsp[distances_obsp_key]
        self.latent = None
        if latent_obsm_key is not None:
            self.latent = pd.DataFrame(adata.obsm[latent_obsm_key], index=adata.obs_names)

        counts = _steps.open_counts(self.counts)
        if constant := _steps.run(counts.constant_genes):
            raise InputError(
                f"these genes have zero variance: {_some(adata.var_names[constant])}. "
                "Remove them from `adata`"
            )
        if umi_counts_obs_key is None:
            self.umi_counts = pd.Series(_steps.run(counts.cell_sums), index=adata.obs_names)
        else:
            self.umi_counts = adata.obs[umi_counts_obs_key]

        self.graph = None
        self.neighbors: Any = None
        self.weights: Any = None
        self.results: Any = None
        self.local_correlation_z: Any = None
        self.local_correlation_c: Any = None
        self.modules: Any = None
        self.linkage: Any = None
        self.module_scores: Any = None

    @classmethod
    def legacy_init(
        cls,
        counts: pd.DataFrame,
        model: str = "danb",
        latent: Any = None,
        distances: Any = None,
        tree: Any = None,
        umi_counts: Any = None,
    ) -> "Hotspot":
        """Starts from a genes x cells table. The other inputs follow its columns by position.

        Constant genes are left out, after the default depth has been summed.
        """
        return cls(**_legacy_arguments(counts, model, latent, distances, tree, umi_counts))

    @staticmethod
    def _counts_from_anndata(
        adata: Any, layer_key: str | None, dense: bool = False, pandas: bool = False
    ) -> Any:
        """Genes x cells. Published scripts call this, with these arguments."""
        counts = adata.X if layer_key is None else adata.layers[layer_key]
        if hasattr(counts, "to_memory"):
            counts = counts.to_memory()
        if _elements.is_sparse(counts) and (dense or pandas):
            counts = counts.toarray()
        counts = (counts if _elements.is_sparse(counts) else np.asarray(counts)).T
        return pd.DataFrame(counts, adata.var_names, adata.obs_names) if pandas else counts

    def create_knn_graph(
        self,
        weighted_graph: bool = False,
        n_neighbors: int = 30,
        neighborhood_factor: float = 3,
        approx_neighbors: bool = True,
    ) -> None:
        """Sets `neighbors` and `weights`. The search is exact, whatever `approx_neighbors` says.

        With `weighted_graph`, weights fall to 1/e at neighbour `n_neighbors / neighborhood_factor`.
        """
        if weighted_graph and self.tree is not None:
            raise InputError("a tree gives an unweighted graph; pass `weighted_graph=False`")
        factor = neighborhood_factor if weighted_graph else None

        def search(context: _core.Context) -> "_core.Graph":
            maker = _core.GraphMaker(context, self._cell_names(), int(n_neighbors), factor)
            if self.latent is not None:
                return maker.from_latent(_steps.doubles(self.latent))
            if self.tree is not None:
                return maker.from_tree(*_steps.flatten_tree(self.tree))
            distances: Any = self.distances
            if _elements.is_sparse(distances):
                return maker.from_sparse_distances(_elements.matrix(distances.tocsr()))
            return maker.from_dense_distances(_steps.doubles(distances))

        neighbors, weights = _steps.run(search, self.use_gpu)
        self.neighbors = pd.DataFrame(neighbors, index=self.adata.obs_names, copy=False)
        self.weights = pd.DataFrame(weights, index=self.adata.obs_names, copy=False)

    def compute_autocorrelations(self, jobs: int = 1) -> pd.DataFrame:
        """Tests each gene for similarity between neighbours, and sets `results`.

        `C`, `Z`, `Pval` and `FDR` are Hotspot's, whose test finds too many genes. `pval`,
        `log10_pval` and `fdr` are the calibrated test, with depth projected out.
        """
        columns = self._on_graph(_core.Study.autocorrelation)
        results = pd.DataFrame(columns, index=self.adata.var_names.rename("Gene"))
        self.results = results.sort_values("Z", ascending=False, kind="stable")
        return self.results

    # Its name before Hotspot 1.0.
    compute_hotspot = compute_autocorrelations

    def compute_local_correlations(self, genes: Any, jobs: int = 1) -> pd.DataFrame:
        """Sets `local_correlation_z` and `local_correlation_c`, for all pairs of `genes`."""
        positions = self._positions(genes)
        z, c = self._on_graph(lambda study: study.local_correlation(positions))
        names = self.adata.var_names[positions]
        self.local_correlation_c = pd.DataFrame(c, names, names, copy=False)
        self.local_correlation_z = pd.DataFrame(z, names, names, copy=False)
        return self.local_correlation_z

    def create_modules(
        self, min_gene_threshold: int = 20, core_only: bool = True, fdr_threshold: float = 0.05
    ) -> "pd.Series[int]":
        """Clusters the genes of `local_correlation_z`, and sets `modules` and `linkage`.

        A module is born at `min_gene_threshold` genes. `core_only` leaves genes that lie between
        modules unassigned, as -1.
        """
        self._require("local_correlation_z", "compute_local_correlations")
        self.modules, self.linkage = modules.compute_modules(
            self.local_correlation_z, min_gene_threshold, fdr_threshold, core_only=core_only
        )
        return self.modules

    def calculate_module_scores(self) -> pd.DataFrame:
        """Sets `module_scores`: cells x modules."""
        self._require("modules", "create_modules")
        numbers = sorted(number for number in self.modules.unique() if number != -1)
        sets = [self._positions(self.modules.index[self.modules == number]) for number in numbers]
        scores = _steps.doubles(self._on_graph(lambda study: study.scores(sets)))
        self.module_scores = pd.DataFrame(scores, self.adata.obs_names, numbers, copy=False)
        return self.module_scores

    def plot_local_correlations(
        self,
        mod_cmap: Any = "tab10",
        vmin: float = -8,
        vmax: float = 8,
        z_cmap: Any = "RdBu_r",
        yticklabels: bool = False,
    ) -> None:
        """Draws the clustered heat map of `local_correlation_z` as the current figure."""
        from cellwarp.pl.hotspot import draw_local_correlations

        self._require("linkage", "create_modules")
        draw_local_correlations(
            self.local_correlation_z,
            self.modules,
            self.linkage,
            module_colors=mod_cmap,
            limits=(vmin, vmax),
            cmap=z_cmap,
            gene_labels=bool(yticklabels),
        )

    def _cell_names(self) -> list[str]:
        return _elements.labels(self.adata.obs_names)

    def _require(self, attribute: str, step: str) -> None:
        if getattr(self, attribute) is None:
            raise InputError(f"`{attribute}` is not set; call `{step}` first")

    def _positions(self, genes: Any) -> list[int]:
        """`genes` holds names, positions, or a flag for each gene."""
        names = self.adata.var_names
        wanted = np.asarray(genes if hasattr(genes, "dtype") else list(genes))
        if wanted.dtype.kind in "biu":
            return np.arange(len(names))[wanted].tolist()
        if not names.is_unique:
            raise InputError("gene names repeat; call `adata.var_names_make_unique()` first")
        positions = names.get_indexer(wanted)
        if (positions < 0).any():
            raise KeyError(f"`adata` has no genes {_some(wanted[positions < 0].tolist())}")
        return positions.tolist()

    def _on_graph(self, step: Callable[[_core.Study], T]) -> T:
        self._require("neighbors", "create_knn_graph")
        inputs = self.counts, self.model, self.umi_counts, self.neighbors, self.weights
        return _steps.run(
            lambda context: step(_steps.open_study(context, *inputs, self._cell_names())),
            self.use_gpu,
        )
