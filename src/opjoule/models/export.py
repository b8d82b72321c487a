"""One model to its artifacts, with their test scores and the checkpoint's. Runs in a worker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from opjoule.bench.inputs import convert_inputs
from opjoule.common.errors import OpjouleError
from opjoule.common.files import read_json, sha256_file, write_bytes, write_json
from opjoule.datasets.banks import calibration_inputs
from opjoule.datasets.quality import score
from opjoule.datasets.splits import Split, load_split
from opjoule.models.training.recipe import Recipe

SCORES = "scores.json"  # written last


@dataclass(frozen=True)
class Export:
    """Each method adds the artifacts and scores that `out` lacks, and changes no artifact."""

    splits: Path
    out: Path
    precisions: Sequence[str] = ("fp32", "int8")
    calibration_examples: int = 300
    per_channel_dense: bool = True
    scaling: str = "standardised"
    scoring_key: str = ""  # scores that were made under another are made again

    def built(self, recipe: Recipe, weights: Path) -> None:
        from opjoule.models.training.network import build_network  # TensorFlow, in workers alone

        network = build_network(recipe, self._split("fit").definition)
        network.load_weights(weights)
        self._convert(network, weights, recipe.seed)

    def keras(self, file: Path, seed: int, threads: int) -> None:
        from opjoule.models.conversion import load_network

        self._convert(load_network(file, self._split("fit").definition, threads), file, seed)

    def tflite(self, files: Mapping[str, Path]) -> None:
        """Files by their precisions, taken as they are."""
        self._add({precision: file.read_bytes() for precision, file in files.items()}, {}, {})

    def artifact(self, precision: str) -> Path:
        return self.out / f"{precision}.tflite"

    @property
    def unconverted(self) -> list[str]:
        return [each for each in self.precisions if not self.artifact(each).exists()]

    @property
    def unscored(self) -> list[str]:
        scores = self._scored()["scores"]
        return [each for each in self.precisions if each in self.unconverted or each not in scores]

    def _convert(self, network: Callable[[Any], Any], checkpoint: Path, seed: int) -> None:
        from opjoule.models.conversion import convert

        calibration = calibration_inputs(self._split("fit"), seed, self.calibration_examples)
        contents = convert(network, calibration, self.unconverted, self.per_channel_dense)
        test = self._split("test")
        scores = {"checkpoint": score(test.task, test, lambda x: np.asarray(network(x)))}
        self._add(contents, scores, {"checkpoint": sha256_file(checkpoint)})

    def _add(
        self, contents: Mapping[str, bytes], scores: dict[str, Any], hashes: dict[str, str]
    ) -> None:
        test, scored, unscored = self._split("test"), self._scored(), self.unscored
        for precision, content in contents.items():
            write_bytes(self.artifact(precision), content)
        for precision in unscored:
            path = self.artifact(precision)
            hashes[precision] = sha256_file(path)
            predict = partial(_predict, _interpreter(path.read_bytes()))
            scores[precision] = score(test.task, test, predict)
        keys = {"key": self.out.name, "scoring_key": self.scoring_key}
        results = {"sha256": scored["sha256"] | hashes, "scores": scored["scores"] | scores}
        write_json(self.out / SCORES, keys | results)

    def _scored(self) -> dict[str, Any]:
        scored = read_json(self.out / SCORES) if (self.out / SCORES).exists() else {}
        current = scored.get("scoring_key") == self.scoring_key
        return scored if current else {"sha256": {}, "scores": {}}

    def _split(self, name: str) -> Split:
        return load_split(self.splits, name, self.scaling)


def _interpreter(content: bytes) -> Interpreter:
    """With XNNPACK on one thread, as it is measured by default."""
    try:
        interpreter = Interpreter(model_content=content, num_threads=1)
        interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        raise OpjouleError(f"LiteRT cannot run it ({str(error)[:200].strip()})") from error
    return interpreter


def _predict(interpreter: Interpreter, inputs: np.ndarray) -> np.ndarray:
    """Real-valued outputs, whatever the artifact's precision."""
    (source,), (sink,) = interpreter.get_input_details(), interpreter.get_output_details()
    outputs = []
    for example in convert_inputs(inputs, source["dtype"], *source["quantization"]):
        interpreter.reset_all_variables()  # a recurrent layer would remember the last example
        interpreter.set_tensor(source["index"], example[None])
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(sink["index"]))
    scale, zero_point = sink["quantization"]
    values = np.concatenate(outputs).astype(np.float32)
    return (values - zero_point) * scale if scale else values
