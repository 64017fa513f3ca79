"""NIRA's regression tree: grown on scenes, pruned on held-out rooms, written as a model file."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import torch
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import QuantileTransformer
from sklearn.tree import DecisionTreeRegressor

from roomear.dsp.nira import NIRA_FEATURE_NAMES, nira_features
from roomear.simulation.pools import RecordPools
from roomear.simulation.scene_config import PAPER_SCENES
from roomear.simulation.scene_generator import SceneBatch
from roomear.simulation.source_data import SourceData
from roomear.training.config import Schedule, Scores, TrainingProgress
from roomear.training.dataset import iterate_batches, sample_fixed_batches
from roomear.training.export import write_model

BATCH_SIZE = 24
MIN_LEAF_SIZE = 30
BLENDS_PER_SCENE = 20
MAX_BLENDS = 2_000_000
SPLIT_FEATURE_COUNT = 48
# Cost-complexity parameters to try, in dB² of error that a leaf has to save.
PRUNING_ALPHAS = (0.0005, 0.003, 0.02)
# Evidence is the estimate and a count, and the output is their ratio.
GRAPH = f"""
<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>
nira (float[1, {len(NIRA_FEATURE_NAMES)}] features, float[1, 2] pooled)
=> (float[1, 2] evidence, float[2, 1] figures) {{
    c50 = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1>(features)
    one = Constant<value = float[1, 1] {{1}}>()
    evidence = Concat<axis = 1>(c50, one)
    rows = Concat<axis = 0>(evidence, pooled)
    total, count = Split<axis = 1, num_outputs = 2>(rows)
    divisor = Max(count, one)
    figures = Div(total, divisor)
}}
"""


class _Examples:
    """NIRA's features and the true C50 of the scenes that have speech."""

    def __init__(self, batches: Sequence[SceneBatch] = ()) -> None:
        self.features: list[np.ndarray] = []
        self.c50_db: list[float] = []
        for batch in batches:
            self.add_batch(batch)

    def add_batch(self, batch: SceneBatch) -> None:
        has_speech = batch.labels[:, 0].isfinite()
        self.features += [nira_features(x).astype("f4") for x in batch.audio[has_speech].numpy()]
        self.c50_db += batch.labels[has_speech, 0].tolist()

    def compute_rmse_db(self, tree: DecisionTreeRegressor) -> float:
        return float(np.sqrt(np.mean((tree.predict(self.features) - self.c50_db) ** 2)))


def _blend_examples(examples: _Examples, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return many linear blends of two examples each, since a tree needs very many examples.

    Labels are moved halfway to a linear model's predictions, which reduces their noise. Features
    of low importance to a forest are zeroed, so that the tree spends no time on them.
    """
    features, c50_db = np.array(examples.features), np.array(examples.c50_db)
    transformer = QuantileTransformer(
        n_quantiles=min(50, len(c50_db)), output_distribution="normal", subsample=None
    )
    normalized = transformer.fit_transform(features).clip(-3, 3)
    c50_db = (c50_db + RidgeCV([10, 100, 1000]).fit(normalized, c50_db).predict(normalized)) / 2
    forest = ExtraTreesRegressor(20, min_samples_leaf=5, max_features=0.2, random_state=seed)
    columns = np.argsort(-forest.fit(features, c50_db).feature_importances_)[:SPLIT_FEATURE_COUNT]
    rng = np.random.default_rng(seed)
    count = min(BLENDS_PER_SCENE * len(c50_db), MAX_BLENDS)
    first, second = rng.integers(len(c50_db), size=(2, count))
    weight = rng.uniform(-0.2, 0.5, count)
    blends = np.zeros((count, features.shape[1]), np.float32, "F")
    selected = features[:, columns]
    blends[:, columns] = selected[first] + weight[:, None] * (selected[second] - selected[first])
    return blends, c50_db[first] + weight * (c50_db[second] - c50_db[first])


def _convert_tree(regressor: DecisionTreeRegressor) -> onnx.ModelProto:
    """Write the ONNX operator directly: skl2onnx 1.20 does not import with scikit-learn 1.10."""
    tree = regressor.tree_
    leaves = np.flatnonzero(tree.children_left < 0)
    model = onnx.parser.parse_model(GRAPH)
    attributes = {
        "nodes_nodeids": np.arange(tree.node_count),
        "nodes_treeids": np.zeros(tree.node_count, int),
        "nodes_modes": np.where(tree.children_left < 0, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": tree.feature.clip(0),
        "nodes_values": tree.threshold,
        "nodes_truenodeids": tree.children_left.clip(0),
        "nodes_falsenodeids": tree.children_right.clip(0),
        "target_nodeids": leaves,
        "target_treeids": np.zeros_like(leaves),
        "target_ids": np.zeros_like(leaves),
        "target_weights": tree.value[leaves, 0, 0],
    }
    for name, values in attributes.items():
        model.graph.node[0].attribute.append(onnx.helper.make_attribute(name, values.tolist()))
    return model


def train_nira(
    path: Path,
    splits: tuple[SourceData, SourceData],
    schedule: Schedule,
    on_progress: Callable[[TrainingProgress], None],
) -> TrainingProgress:
    """Mix scenes for the budget of `schedule`, then fit the tree and write it to `path`."""
    data, validation_data = splits
    validation = _Examples(sample_fixed_batches(validation_data, PAPER_SCENES, schedule))
    training, progress, start_time = _Examples(), TrainingProgress(), time.monotonic()
    torch.manual_seed(schedule.seed)
    with RecordPools(data, PAPER_SCENES, [schedule.seed, 1], torch.device("cpu")) as pools:
        batches = iterate_batches(pools, [schedule.seed, 1], schedule.batch_size or BATCH_SIZE)
        while progress.fraction < 1:
            training.add_batch(next(batches))
            steps, seconds = progress.steps + 1, time.monotonic() - start_time
            fraction = schedule.compute_fraction(steps, seconds)
            on_progress(
                progress := TrainingProgress(steps, len(training.c50_db), seconds, fraction)
            )
    blends, c50_db = _blend_examples(training, schedule.seed)
    trees = (
        DecisionTreeRegressor(
            min_samples_leaf=MIN_LEAF_SIZE, ccp_alpha=alpha, random_state=schedule.seed
        ).fit(blends, c50_db)
        for alpha in PRUNING_ALPHAS
    )
    tree = min(trees, key=validation.compute_rmse_db)
    scores = Scores(training.compute_rmse_db(tree), validation.compute_rmse_db(tree))
    description = {
        "format": 1,
        "name": path.stem,
        "arch": "nira",
        "features": {"kind": "nira", "frame_multiple": 1, "fewest_frames": 1},
        "outputs": ["c50_db"],
        "training": {
            "scenes": progress.scenes,
            "seed": schedule.seed,
            "leaves": int(tree.get_n_leaves()),
            "pruning": tree.ccp_alpha,
        },
    }
    write_model(_convert_tree(tree), description | asdict(scores), path)
    on_progress(progress := replace(progress, scores={"nira": scores}))
    return progress
