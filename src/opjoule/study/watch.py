"""The stage through which DVC watches a family's file, wherever params.yaml says that it is.

Only a `foreach` stage can depend on such a path. As there is one for each family, this module
imports little and leaves params.yaml unchecked.
"""

from ruamel.yaml import YAML

from opjoule.common.errors import OpjouleError
from opjoule.common.files import sha256_file, write_json
from opjoule.study.layout import Study


def watch_family(study: Study, family: str) -> None:
    """Write the file's hash, which the stages that train and convert depend on."""
    try:
        path = study.root / YAML(typ="safe").load(study.params)["families"][family]["file"]
    except Exception as error:
        raise OpjouleError(
            f"params.yaml gives no file for a family {family!r}. Run `dvc repro check`."
        ) from error
    files = sorted(path.glob("[!.]*.*")) if path.is_dir() else [path]
    hashes = {file.name: sha256_file(file) for file in files if file.is_file()}
    write_json(study.watched / f"{family}.json", hashes)
