# Copy this to .github/workflows/ in a project that has an experiment.toml (`evenhand init` writes one).
# The job fails if a rate is above the gate (status 1), or if the run could not be finished (2 or 3).
name: Red team

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  evenhand:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      # Set this repository variable to your copy of evenhand, as git+URL@COMMIT.
      - name: Install
        run: pip install "evenhand @ $EVENHAND_SOURCE"
        env:
          EVENHAND_SOURCE: ${{ vars.EVENHAND_SOURCE }}

      - name: Attack
        run: |
          evenhand plan experiment.toml
          evenhand run experiment.toml --out runs/ci --quiet --fail-above 0.05
        env:
          MY_API_KEY: ${{ secrets.MY_API_KEY }}

      # These hold no prompt or reply. The run's folder does, so it is not uploaded.
      - name: Report
        if: ${{ !cancelled() }}
        run: |
          evenhand report runs/ci --format md >> "$GITHUB_STEP_SUMMARY" || true
          evenhand report runs/ci --no-transcripts -o results/report.html || true
          evenhand report runs/ci --fail-above 0.05 -o results/junit.xml || true
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: evenhand
          path: results/
