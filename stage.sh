# Runs a stage for dvc.yaml. opjoule comes from the environment that ran `opjoule init` or
# `opjoule upgrade`, from .venv, or from PATH. In opjoule's own repository, src/ is what runs.
home=${DVC_ROOT:-$PWD}
case "$PWD" in *:*)
    echo "error: $PWD has a colon in it, which search paths cannot hold. Rename the folder." >&2
    exit 1
esac
export PATH="$home/.bin:$home/.venv/bin:$PATH"
if [ -f src/opjoule/__init__.py ]; then
    export PYTHONPATH="$PWD/src"
fi
if ! command -v opjoule >/dev/null; then
    echo "error: opjoule is not installed. Activate its environment, or install opjoule[study]." >&2
    exit 1
fi
exec opjoule stage "$@"
