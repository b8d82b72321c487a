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
from opjoule.models.settings import ConvertSettings, Recipe
from opjoule.models.startup import import_tensorflow

SCORES = "scores.json"  # written last, so it says what the folder holds


@dataclass(frozen=True)
class Export:
    """Each method adds the artifacts that `out` lacks, and leaves the others' bytes alone."""

    splits: Path
    out: Path
    settings: ConvertSettings
    scaling: str = "standardised"

    def built(self, recipe: Recipe, weights: Path) -> None:
        import_tensorflow()  # by workers alone
        from opjoule.models.network import build_network

        network = build_network(recipe, self._split("fit").definition)
        network.load_weights(weights)
        self._convert(network, weights, recipe.seed)

    def keras(self, file: Path, seed: int, threads: int) -> None:
        import_tensorflow()
        from opjoule.models.network import load_network

        self._convert(load_network(file, self._split("fit").definition, threads), file, seed)

    def tflite(self, files: Mapping[str, Path]) -> None:
        """Files by their precisions, taken as they are."""
        self._add({precision: file.read_bytes() for precision, file in files.items()}, {}, {})

    def _convert(self, network: Callable[[Any], Any], checkpoint: Path, seed: int) -> None:
        from opjoule.models.conversion import convert

        count = self.settings.calibration_examples
        calibration = calibration_inputs(self._split("fit"), seed, count)
        lacking = [each for each in self.settings.precisions if each not in exported(self.out)]
        contents = convert(network, calibration, self.settings, lacking)
        test = self._split("test")
        scores = {"checkpoint": score(test.task, test, lambda x: np.asarray(network(x)))}
        self._add(contents, scores, {"checkpoint": sha256_file(checkpoint)})

    def _add(
        self, contents: Mapping[Any, bytes], scores: dict[str, Any], hashes: dict[str, str]
    ) -> None:
        test = self._split("test")
        for precision, content in contents.items():
            path = self.out / f"{precision}.tflite"
            write_bytes(path, content)
            hashes[precision] = sha256_file(path)
            scores[precision] = score(test.task, test, partial(_predict, _interpreter(content)))
        if exported(self.out):
            earlier = read_json(self.out / SCORES)
            hashes, scores = hashes | earlier["sha256"], scores | earlier["scores"]
        write_json(self.out / SCORES, {"key": self.out.name, "sha256": hashes, "scores": scores})

    def _split(self, name: str) -> Split:
        return load_split(self.splits, name, self.scaling)


def exported(folder: Path) -> Sequence[str]:
    """The precisions that are finished there."""
    scores = read_json(folder / SCORES)["scores"] if (folder / SCORES).exists() else {}
    return [stage for stage in scores if stage != "checkpoint"]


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
