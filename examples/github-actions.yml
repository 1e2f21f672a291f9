# Copy to .github/workflows/, with your plan as plan.toml. Set the variable PTYARD_REPOSITORY to ptyard's git URL.
name: agents
on:
  workflow_dispatch:
  schedule:
    - cron: "0 3 * * *"
permissions:
  contents: read

jobs:
  run:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    env:
      PTYARD_HOME: ${{ github.workspace }}/../ptyard
      STATE_KEY: ptyard-${{ github.run_id }}-${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
      - name: Install
        env:
          REPOSITORY: ${{ vars.PTYARD_REPOSITORY }}
        run: |
          cargo install --locked --git "$REPOSITORY" ptyard
          npm install --global @anthropic-ai/claude-code

      # A retried job keeps its run id and gets its receipts back, so steps that passed do not run again.
      - uses: actions/cache/restore@v4
        with:
          path: receipts.tar
          key: ${{ env.STATE_KEY }}-${{ github.run_attempt }}
          restore-keys: ${{ env.STATE_KEY }}-
      - name: Run
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          SHARD: ${{ matrix.shard }}
        run: |
          mkdir -p "$PTYARD_HOME"
          if [ -f receipts.tar ]; then tar -xf receipts.tar -C "$PTYARD_HOME"; fi
          ptyard run plan.toml --run-id "$GITHUB_RUN_ID" --shard "$SHARD/2" --retry '*' \
            --junit junit.xml --summary "$GITHUB_STEP_SUMMARY"
      - name: Pack the receipts
        if: always()
        run: |
          ptyard stop --all
          tar -cf receipts.tar -C "$PTYARD_HOME" state/receipts
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: receipts.tar
          key: ${{ env.STATE_KEY }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: junit-${{ matrix.shard }}-${{ github.run_attempt }}
          path: junit.xml
