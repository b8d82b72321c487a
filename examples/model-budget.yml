# A GitHub Actions workflow that holds a pull request's model to a budget and to the model that it
# replaces. Copy it to .github/workflows/, and set MODEL, the board and the limits. It installs
# opjoule from a clone that your repository keeps as the submodule tools/opjoule.
name: Model budget
on: pull_request
permissions:
  contents: read
jobs:
  budget:
    runs-on: ubuntu-latest
    env:
      MODEL: models/keywords.tflite
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # the merge commit, and the base branch as its first parent
          submodules: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install ./tools/opjoule
      - name: Hold the model to its budget
        run: |
          git show "HEAD^1:$MODEL" > "$RUNNER_TEMP/before.tflite"
          opjoule compare "$MODEL" --board stm32l4r5-tflm --baseline "$RUNNER_TEMP/before.tflite" \
            --max-increase 5% --deadline-ms 100 --ram-bytes 65536 --markdown >> "$GITHUB_STEP_SUMMARY"
