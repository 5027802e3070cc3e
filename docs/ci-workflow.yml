# A GitHub Actions workflow: copy it to .github/workflows/speed.yml. ci.md explains it.
name: speed

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  # A repository variable: the address of the static tarball that scripts/package builds.
  TARBALL: ${{ vars.SPECTAX_TARBALL }}
  # Change these three. PROGRAM is a path inside your checkout.
  BUILD: make
  PROGRAM: app
  ARGUMENTS: --benchmark

defaults:
  run:
    shell: bash

jobs:
  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          path: new
      - uses: actions/checkout@v4
        with:
          path: old
          ref: ${{ github.event.pull_request.base.sha }}
      - name: Install spectax
        run: |
          curl -fsSL "$TARBALL" | tar xz -C "$RUNNER_TEMP" --strip-components 1
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - name: Build both sides
        run: |
          (cd old && sh -c "$BUILD")
          (cd new && sh -c "$BUILD")
      - name: Compare them
        run: |
          spectax run -n old -c "old/$PROGRAM $ARGUMENTS" -n new -c "new/$PROGRAM $ARGUMENTS" \
            --budget 3m --fail-above 5% --format markdown | tee -a "$GITHUB_STEP_SUMMARY"

  watch:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    concurrency: speed-history
    steps:
      - uses: actions/checkout@v4
      - name: Install spectax
        run: |
          curl -fsSL "$TARBALL" | tar xz -C "$RUNNER_TEMP" --strip-components 1
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - uses: actions/cache/restore@v4
        with:
          path: nightly
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nightly-
      - name: Measure
        run: |
          sh -c "$BUILD"
          mkdir -p nightly
          spectax run -w quick -c "./$PROGRAM $ARGUMENTS" -o "nightly/$(date -u +%FT%H%M%S).jsonl"
      # Saved before the check, so that a slow night is kept too.
      - uses: actions/cache/save@v4
        with:
          path: nightly
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Look for a shift
        # Exit code 4 means that it cannot tell yet, as in the first five nights.
        run: |
          spectax trend nightly --fail-above 5% --format markdown | tee -a "$GITHUB_STEP_SUMMARY" || [ $? = 4 ]
